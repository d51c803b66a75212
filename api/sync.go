package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// SyncRequest is the body of POST /v1/sync, which makes portd agree with a
// node, in one commit.
type SyncRequest struct {
	Node string `json:"node"`
	// Leases are all that the caller uses or still means to use, as portd
	// returned them. It must not be nil. One that portd lacks is adopted.
	Leases []Lease `json:"leases"`
	// A lease that was not reported and matches MatchLabels is freed if its
	// serial is at most UpToSerial. Send the highest serial that the caller knew
	// when it began its report, so that a lease granted since is spared.
	UpToSerial  uint64 `json:"upToSerial,omitzero"`
	MatchLabels Labels `json:"matchLabels,omitempty"`
	// Complete says that the report has all that runs on the node, which lets a
	// restored cluster grant there again. It cannot go with MatchLabels.
	Complete bool `json:"complete,omitzero"`
}

// Normalize checks the request. It joins the two entries of a TCPUDP port again.
func (r *SyncRequest) Normalize() error {
	var err *Error
	if r.Node, err = normalizeName("node", r.Node); err != nil {
		return err
	}
	if r.Leases == nil {
		return Invalidf("leases", "is required: send [] if the node uses none")
	}
	if len(r.Leases) > MaxSyncLeases {
		return Invalidf("leases", "has more than %d entries; sync a part at a time with matchLabels", MaxSyncLeases)
	}
	if r.Complete && len(r.MatchLabels) > 0 {
		return Invalidf("complete", "cannot go with matchLabels: it says that the report has all that runs on the node, whatever its labels")
	}
	seen := make(map[string]bool, len(r.Leases))
	for i := range r.Leases {
		lease := &r.Leases[i]
		if err = lease.normalizeReported(r.Node); err == nil && seen[lease.ID] {
			err = Invalidf("id", "%q is reported twice", lease.ID)
		}
		if err != nil {
			return err.within(fmt.Sprintf("leases[%d]", i))
		}
		seen[lease.ID] = true
	}
	return orNil(r.MatchLabels.check("matchLabels"))
}

func (l *Lease) normalizeReported(node string) *Error {
	if l.Node != "" && !strings.EqualFold(l.Node, node) {
		return Invalidf("node", "%.256q is not the node of this sync", l.Node)
	}
	var picked []int
	var places []int
	l.Ports, picked, places = unresolve(l.Ports)
	err := cmp.Or(checkID("id", l.ID), normalizePortsAt(l.Ports, places), l.Labels.check("labels"), l.TTL.check("ttl", MinTTL, maxTimer))
	if err == nil && l.Requests != nil {
		err = l.Requests.check().within("requests")
	}
	for i := 0; err == nil && i < len(l.Ports); i++ {
		if err = l.resolve(i, picked[i], places); err != nil {
			err = err.within(fmt.Sprintf("ports[%d]", places[i]))
		}
	}
	return err
}

// resolve gives an entry back its picked number, and checks it against the entries before it.
func (l *Lease) resolve(index, picked int, places []int) *Error {
	p := &l.Ports[index]
	if p.PortPolicy.Picks() {
		if p.HostPort = picked; picked < 1 || picked > MaxPort || p.LastPort() > MaxPort {
			return Invalidf("hostPort", "must be the number that portd picked, from 1 to %d", MaxPort)
		}
	}
	if earlier := slices.IndexFunc(l.Ports[:index], p.Conflicts); earlier >= 0 {
		return Invalidf("hostPort", "overlaps ports[%d] of the same lease", places[earlier])
	}
	return nil
}

// Unresolve returns the entries of the request that a lease's entries answer:
// without picked numbers, and with the halves of a TCPUDP entry joined.
func Unresolve(ports []Port) []Port {
	request, _, _ := unresolve(ports)
	return request
}

// unresolve also returns each entry's picked number, and its place in ports.
func unresolve(ports []Port) (request []Port, picked, places []int) {
	if ports == nil {
		return nil, nil, nil
	}
	request = []Port{}
	for i := 0; i < len(ports); i++ {
		p := ports[i]
		places, picked = append(places, i), append(picked, p.HostPort)
		policy, _ := normalizeEnum("", p.PortPolicy, Dynamic, Passthrough, None)
		// Two picks that have no numbers yet are not halves, however they are named.
		if i+1 < len(ports) && (p.HostPort != 0 || policy == None) {
			joined := p
			joined.Name, joined.Protocol = strings.TrimSuffix(strings.TrimSuffix(p.Name, "tcp"), "-"), TCPUDP
			if tcp, udp := joined.Split(); tcp == p && udp == ports[i+1] {
				p = joined
				i++
			}
		}
		switch {
		case policy == Passthrough && p.ContainerPort == p.HostPort:
			p.HostPort, p.ContainerPort = 0, 0
		case policy.Picks():
			p.HostPort = 0
		}
		request = append(request, p)
	}
	return request, picked, places
}

// SyncResponse says what a sync did. Each reported lease is in Kept, Adopted or Conflicts.
type SyncResponse struct {
	// Kept are the leases that portd had, which it has renewed.
	Kept []string `json:"kept"`
	// Adopted have new serials.
	Adopted []Lease  `json:"adopted"`
	Freed   []string `json:"freed"`
	// Unreported matched MatchLabels, but are newer than UpToSerial, and stay.
	Unreported []string       `json:"unreported"`
	Conflicts  []SyncConflict `json:"conflicts"`
}

// SyncConflict is a reported lease that portd could not adopt. Those of its
// ports that nobody holds have turned busy.
type SyncConflict struct {
	ID    string `json:"id"`
	Error *Error `json:"error"`
}
