package raftfsm

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
)

// View is the state of a shard at one point of its log. It never changes, and
// is safe for concurrent use.
type View struct {
	nodes        btree.Map[string, *node]
	ranges       rangeTable
	teams        teamTable
	records      btree.Map[string, Record]
	kindVersions btree.Map[string, uint64]
	// alarms has, under the key of a record, when its alarm rings.
	alarms btree.Map[string, time.Duration]
	// standingOrder has the names of the registered nodes, by when their standing last changed. It is derived.
	standingOrder btree.Map[string, string]
	// reservations has the holder of each number that is held on every node.
	// everywhere, which may be nil, has those numbers, and is replaced when they change.
	reservations btree.Map[uint16, string]
	everywhere   *bitmap.Set
	// eligible is derived from the standings of the nodes.
	eligible EligibleDigest
	// teamUse has each team that holds anything. It is derived.
	teamUse btree.Map[string, teamUse]
	// commonNodes counts the nodes on which every team's node ports count. It is derived.
	commonNodes int

	// clock is the time for which the shard has been able to commit.
	clock      time.Duration
	lastSerial uint64
	leaseCount int
	events     event.Position
	// These count changes, for versions. allNodesVersion is nodeChanges at the
	// last change that showed on every node.
	leaseChanges, nodeChanges, roomChanges, standingChanges, allNodesVersion uint64

	// needsSync is set from a Rebuild until a Resume, and synced has the nodes
	// that are exempt. restoredSerial is lastSerial as of the Rebuild.
	needsSync      bool
	synced         btree.Map[string, struct{}]
	restoredSerial uint64
}

// share returns a copy of v. The trees copy a page when it is next written.
func (v *View) share() *View {
	shared := *v
	shared.nodes = *v.nodes.Copy()
	shared.records = *v.records.Copy()
	shared.kindVersions = *v.kindVersions.Copy()
	shared.alarms = *v.alarms.Copy()
	shared.standingOrder = *v.standingOrder.Copy()
	shared.reservations = *v.reservations.Copy()
	shared.synced = *v.synced.Copy()
	shared.teamUse = *v.teamUse.Copy()
	return &shared
}

// Later returns the view as it would be shown after some time without a
// commit: only what leases have left of their TTLs differs.
func (v *View) Later(elapsed time.Duration) *View {
	later := *v
	later.clock += elapsed
	return &later
}

// show returns a lease as the API shows it.
func (v *View) show(n *node, lease leases.Entry) api.Lease {
	shown := lease.Unpack(n.name)
	if lease.Deadline != 0 {
		shown.ExpiresIn = api.Duration(max((lease.Deadline - v.clock).Truncate(time.Millisecond), time.Millisecond))
	}
	return shown
}

// successor returns the first string that sorts after s.
func successor(s string) string { return s + "\x00" }

// LeaseCount returns the number of leases.
func (v *View) LeaseCount() int { return v.leaseCount }

// LeasesOn returns the number of leases on a node.
func (v *View) LeasesOn(node string) int {
	if n, ok := v.nodes.Get(node); ok {
		return n.leases.Len()
	}
	return 0
}

// CheckRanges returns an error if normalized entries name a range that does not exist.
func (v *View) CheckRanges(entries []api.Port) error {
	if err := v.ranges.checkNames(entries); err != nil {
		return err
	}
	return nil
}

// RangesVersion returns the version of the last [SetRanges] that took effect.
func (v *View) RangesVersion() uint64 { return v.ranges.version }

// LeaseVersion returns a number that differs after every change to the leases
// of a node, or, if node is empty, of any node.
func (v *View) LeaseVersion(node string) uint64 {
	if node == "" {
		return v.leaseChanges
	}
	if n, ok := v.nodes.Get(node); ok {
		return n.leaseVersion
	}
	return 0
}

// Leases yields the leases that match filter and sort after the given node and
// id, by node and then by id.
func (v *View) Leases(filter api.LeaseFilter, afterNode, afterID string) iter.Seq[api.Lease] {
	return func(yield func(api.Lease) bool) {
		v.nodes.Ascend(max(afterNode, filter.Node), func(name string, n *node) bool {
			if filter.Node != "" && name != filter.Node {
				return false
			}
			fromID := filter.ID
			if name == afterNode {
				fromID = max(fromID, successor(afterID))
			}
			for lease := range n.leases.From(fromID) {
				if filter.ID != "" && lease.ID() != filter.ID {
					break
				}
				if matches(lease.Lease, &filter) && !yield(v.show(n, lease)) {
					return false
				}
			}
			return true
		})
	}
}

func matches(lease packed.Lease, filter *api.LeaseFilter) bool {
	if !lease.Header().Labels.Match(filter.Labels) {
		return false
	}
	var few [4]api.Port
	if filter.Range != "" && !filter.MatchesRange(lease.Ports(few[:])) {
		return false
	}
	return filter.Port == 0 || slices.ContainsFunc(lease.Ports(few[:]), func(p api.Port) bool { return holds(p, filter.Port) })
}

func holds(p api.Port, port uint16) bool {
	return p.PortPolicy != api.None && p.HostPort <= int(port) && int(port) <= p.LastPort()
}
