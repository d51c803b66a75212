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
	// Join has peer addresses, perhaps this member's own among them. With none,
	// an empty member founds a cluster of one.
	Join []string
	// Bootstrap lets the members at Join found a cluster together, if none has one.
	Bootstrap bool

	Dir  *datadir.Dir
	Port *peer.Port
	Log  *slog.Logger
}

// Door is where a member meets processes that are not, or not yet, in its cluster.
type Door struct {
	config Config
	greet  peer.Method[struct{}, greeting]
	join   peer.Method[member.Member, member.Layout]

	members atomic.Pointer[member.Members]
	// proposal is the id of the cluster that this member is ready to found.
	proposal atomic.Pointer[string]
	// obstacle is why this member has no cluster yet.
	obstacle atomic.Pointer[string]
}

// greeting is what a member tells a stranger about itself.
type greeting struct {
	Self      member.Member `json:"self"`
	Settings  Settings      `json:"settings"`
	Bootstrap bool          `json:"bootstrap"`
	Proposal  string        `json:"proposal,omitzero"`
	// These are set once it has a cluster.
	Cluster string          `json:"cluster,omitzero"`
	Charter json.RawMessage `json:"charter,omitempty"`
}

// NewDoor starts to answer strangers.
func NewDoor(config Config) *Door {
	d := &Door{config: config}
	d.proposal.Store(new(""))
	d.obstacle.Store(new("it is starting"))
	d.greet = peer.NewStrangerMethod(config.Port, "door.greet", d.answerGreeting)
	d.join = peer.NewStrangerMethod(config.Port, "door.join", d.answerJoin)
	return d
}

// Admit lets strangers join the cluster through this member.
func (d *Door) Admit(members *member.Members) { d.members.Store(members) }

func (d *Door) answerGreeting(context.Context, struct{}) (greeting, error) {
	g := greeting{Self: d.config.Self, Settings: d.config.Settings, Bootstrap: d.config.Bootstrap, Proposal: *d.proposal.Load()}
	if !d.config.Dir.Empty() {
		identity := d.config.Dir.Identity()
		g.Cluster, g.Charter = identity.Cluster, identity.Charter
	}
	return g, nil
}

func (d *Door) answerJoin(ctx context.Context, joiner member.Member) (member.Layout, error) {
	members := d.members.Load()
	if members == nil {
		return member.Layout{}, api.Errorf(api.ErrUnavailable, "it is starting")
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	layout, err := members.Admit(ctx, joiner, d.hasMovedOut)
	if err == nil {
		d.config.Log.Info("admitted a member", "member", joiner.Name, "peer-address", joiner.PeerAddress)
	}
	return layout, err
}

// hasMovedOut reports whether another process answers at a member's address.
func (d *Door) hasMovedOut(ctx context.Context, m member.Member) bool {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	g, err := d.greet.CallAddress(ctx, m.PeerAddress, struct{}{})
	return err == nil && g.Self.ID != m.ID
}

// contact is the outcome of greeting one address.
type contact struct {
	address string
	greeting
	err error
}

func (d *Door) greetAll(ctx context.Context) []contact {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	contacts := make([]contact, len(d.config.Join))
	var greeting sync.WaitGroup
	for i, address := range d.config.Join {
		greeting.Go(func() {
			contacts[i].address = address
			contacts[i].greeting, contacts[i].err = d.greet.CallAddress(ctx, address, struct{}{})
		})
	}
	greeting.Wait()
	return contacts
}

// Announce greets the join addresses on behalf of a member that has its cluster.
// Both sides learn where the other is, which is how a cluster finds itself
// again after all of its members have moved.
func (d *Door) Announce(ctx context.Context) {
	own := d.config.Dir.Identity().Cluster
	for _, c := range d.greetAll(ctx) {
		if errors.Is(c.err, peer.ErrOtherCluster) {
			d.config.Log.Warn("--join names a member of another cluster; this member stays in its own, unless its data directory is emptied",
				"address", c.address, "cluster", own)
		}
	}
}
