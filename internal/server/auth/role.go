// Package auth holds a member's tokens and their roles, and the certificates of the API and of
// the peer port. It runs in every member, and in portd keygen, which creates certificates.
// Everything can be reloaded while it is in use, and no error quotes a secret.
package auth

import (
	"crypto/x509"
	"path"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// Role is what a token may do, or what a route needs.
type Role string

// The roles. Every role may read, and Admin may do everything.
const (
	// Anybody needs no token. No token has it.
	Anybody Role = "anybody"
	Read    Role = "read"
	Agent   Role = "agent"
	App     Role = "app"
	Admin   Role = "admin"
)

var tokenRoles = []Role{Read, Agent, App, Admin}

// Bearer is the holder of a token.
type Bearer struct {
	Role Role
	// Nodes is the glob of the nodes that an Agent may change, or "" for all.
	Nodes string
	// Actor has its name and its team, if it has them.
	Actor raftfsm.Actor
}

// May returns why the bearer may not use a route that needs a role, or nil.
func (b *Bearer) May(needed Role) error {
	switch {
	case b.Role == needed, b.Role == Admin, needed == Read:
		return nil
	case needed == Admin:
		return api.Errorf(api.ErrForbidden, "this token has the role %s; use one with the role admin", b.Role)
	default:
		return api.Errorf(api.ErrForbidden, "this token has the role %s; use one with the role %s or admin", b.Role, needed)
	}
}

// MayChange returns why the bearer may not change what is on a node, or nil.
func (b *Bearer) MayChange(node string) error {
	if matches, _ := path.Match(b.Nodes, node); matches || b.Nodes == "" { // the glob was checked when it was read
		return nil
	}
	return api.Errorf(api.ErrForbidden, "this token is for the nodes %s, and not for %q; use that node's token", b.Nodes, node)
}

// ActorOfCertificate returns the actor of a client certificate. It has the team that its subject's OU names, if it has an OU.
func ActorOfCertificate(certificate *x509.Certificate) (raftfsm.Actor, error) {
	units := certificate.Subject.OrganizationalUnit
	if len(units) == 0 {
		return raftfsm.Actor{}, nil
	}
	team, err := api.NormalizeName("OU", units[0])
	if err != nil || len(units) > 1 {
		return raftfsm.Actor{}, api.Errorf(api.ErrForbidden,
			"the OU of a client certificate names its team, and %.256q is not the name of one team; use a certificate with one such OU, or with none", units)
	}
	return raftfsm.Actor{Team: team}, nil
}
