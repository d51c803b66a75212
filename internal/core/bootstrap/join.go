package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/core/peer"
)

const (
	greetTimeout = 2 * time.Second
	admitTimeout = 5 * time.Second
)

// Config says how a member is to find its cluster.
type Config struct {
	Self     member.Member
	Settings Settings
	// Join has peer addresses, which may include this member's own. If it is empty, a new
	// member starts a cluster of one.
	Join []string
	// Bootstrap lets the members at Join create a cluster together, if none has one.
	Bootstrap bool

	Dir  *datadir.Dir
	Port *peer.Port
	Log  *slog.Logger
}

// Bootstrapper finds or creates the cluster of a new member. It also answers the calls of
// processes that are not members yet.
type Bootstrapper struct {
	config Config
	greet  peer.Method[struct{}, greeting]
	join   peer.Method[member.Member, member.Layout]

	members atomic.Pointer[member.Members]
	// proposal is the id of the cluster that this member is ready to create.
	proposal atomic.Pointer[string]
	// waitReason says why this member has no cluster yet.
	waitReason atomic.Pointer[string]
}

// greeting is what a member says about itself to a process that may not be in its cluster.
type greeting struct {
	Self      member.Member `json:"self"`
	Settings  Settings      `json:"settings"`
	Bootstrap bool          `json:"bootstrap"`
	Proposal  string        `json:"proposal,omitzero"`
	// These are set once the member has a cluster.
	Cluster string          `json:"cluster,omitzero"`
	Genesis json.RawMessage `json:"charter,omitempty"`
}

// New returns a Bootstrapper, and registers its calls on the peer port.
func New(config Config) *Bootstrapper {
	b := &Bootstrapper{config: config}
	b.proposal.Store(new(""))
	b.waitReason.Store(new("it is starting"))
	b.greet = peer.NewAnonymousMethod(config.Port, "door.greet", b.answerGreeting)
	b.join = peer.NewAnonymousMethod(config.Port, "door.join", b.answerJoin)
	return b
}

// AcceptJoins lets new members join the cluster through this one. Until it is called, they are
// told to wait.
func (b *Bootstrapper) AcceptJoins(members *member.Members) { b.members.Store(members) }

func (b *Bootstrapper) answerGreeting(context.Context, struct{}) (greeting, error) {
	g := greeting{Self: b.config.Self, Settings: b.config.Settings, Bootstrap: b.config.Bootstrap, Proposal: *b.proposal.Load()}
	if !b.config.Dir.Empty() {
		identity := b.config.Dir.Identity()
		g.Cluster, g.Genesis = identity.Cluster, identity.Genesis
	}
	return g, nil
}

func (b *Bootstrapper) answerJoin(ctx context.Context, joiner member.Member) (member.Layout, error) {
	members := b.members.Load()
	if members == nil {
		return member.Layout{}, api.Errorf(api.ErrUnavailable, "it is starting")
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	layout, err := members.Admit(ctx, joiner, b.isAddressReused)
	if err == nil {
		b.config.Log.Info("admitted a member", "member", joiner.Name, "peer-address", joiner.PeerAddress)
	}
	return layout, err
}

// isAddressReused reports whether a different process now answers at a member's address.
func (b *Bootstrapper) isAddressReused(ctx context.Context, m member.Member) bool {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	g, err := b.greet.CallAddress(ctx, m.PeerAddress, struct{}{})
	return err == nil && g.Self.ID != m.ID
}

// contact is the outcome of greeting one address.
type contact struct {
	address string
	greeting
	err error
}

func (b *Bootstrapper) greetAll(ctx context.Context) []contact {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	contacts := make([]contact, len(b.config.Join))
	var greeting sync.WaitGroup
	for i, address := range b.config.Join {
		greeting.Go(func() {
			contacts[i].address = address
			contacts[i].greeting, contacts[i].err = b.greet.CallAddress(ctx, address, struct{}{})
		})
	}
	greeting.Wait()
	return contacts
}

// Announce greets the join addresses from a member that already has a cluster. Each side learns
// the other's present address, so members can find each other even after all their addresses
// have changed.
func (b *Bootstrapper) Announce(ctx context.Context) {
	own := b.config.Dir.Identity().Cluster
	for _, c := range b.greetAll(ctx) {
		if errors.Is(c.err, peer.ErrOtherCluster) {
			b.config.Log.Warn("--join names a member of another cluster; this member stays in its own, unless its data directory is emptied",
				"address", c.address, "cluster", own)
		}
	}
}
