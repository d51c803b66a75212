package serverset

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// setState is a set as its controller holds it: the records, and indexes that
// make a claim, a report or a stop cost the same whatever the set's size.
type setState struct {
	setRecord
	servers map[string]*server
	// claims are those that hold, by id. By server, firstIDs has the id that is stored in it, and claimIDs the others.
	claims   map[string]claim
	firstIDs map[string]string
	claimIDs map[string]nameSet
	autoIDs  autoIDs
	// revisions are the kept templates other than the present one.
	revisions map[int]api.Revision
	nodes     map[string]nodeRecord
	// lapsedNodes and failingNodes index nodes.
	lapsedNodes  nameSet
	failingNodes btree.Set[string]
	timers       map[timerKey]struct{}

	indexes
	// staleServers and staleNodes may need a change that follows from one to their set or node.
	staleServers, staleNodes nameSet
	// offers has the servers that are kept for waiting claims, and offered their names by waiter.
	offers  map[string]*offer
	offered map[string]string
	// refusal says why the scheduler can grant the set no lease, not even on a virtual node.
	refusal string
	// progressed says that a server of the set's revision has become Ready since the last pass.
	progressed bool
	matches    endedMatches
	// toEvict has the failing nodes that wait for the next search for room. One runs at a time.
	toEvict     nameSet
	seekingRoom bool

	// announced is the status that its last event showed. unannounced says that it is new, and has had none.
	announced   api.SetStatus
	unannounced bool

	needsPass bool
	// The loads of the hosts are fetched once for each scale-down or rollout.
	hasLoads, fetchingLoads bool
	recount                 recount
}

// indexes follow from a set's servers.
type indexes struct {
	count  roleCounts
	totals totals
	hosts  *hosts
	// unsynced counts the unsynced servers by node, and byRevision all servers by revision.
	unsynced   map[string]int
	byRevision map[int]int
	// outdated counts the servers of other revisions than the set's, and updatedServing its own that serve.
	outdated       roleCounts
	updatedServing int
	// outdatedStates counts the outdated servers that are not Shutdown.
	outdatedStates map[revisionState]int
	// surplus counts the servers that are marked so.
	surplus int
	// These name the servers that have the reason NoNodeFits, or the like-named field of [server] set.
	noRoom, unlimited, delayed nameSet
}

type nameSet map[string]struct{}

func (names nameSet) put(name string, present bool) {
	if present {
		names[name] = struct{}{}
	} else {
		delete(names, name)
	}
}

func (names nameSet) has(name string) bool {
	_, present := names[name]
	return present
}

func newSetState(record setRecord) *setState {
	record.fillDefaults()
	set := &setState{
		setRecord: record, announced: record.Status, claims: map[string]claim{}, firstIDs: map[string]string{}, claimIDs: map[string]nameSet{},
		revisions: map[int]api.Revision{}, nodes: map[string]nodeRecord{}, lapsedNodes: nameSet{}, timers: map[timerKey]struct{}{},
		staleServers: nameSet{}, staleNodes: nameSet{}, toEvict: nameSet{}, offers: map[string]*offer{}, offered: map[string]string{},
	}
	set.reindex()
	return set
}

// reindex follows a change to the set that could alter its servers' roles or order.
func (set *setState) reindex() {
	servers := set.servers
	set.servers, set.hasLoads = make(map[string]*server, len(servers)), false
	set.indexes = indexes{
		totals: newTotals(), hosts: newHosts(set.Scheduling, set.AllocationOverflow != nil),
		unsynced: map[string]int{}, byRevision: map[int]int{}, noRoom: nameSet{}, unlimited: nameSet{}, delayed: nameSet{},
		outdatedStates: map[revisionState]int{},
	}
	for _, s := range servers {
		set.replace(nil, new(*s))
	}
}

func (set *setState) replace(before, after *server) {
	if before != nil {
		delete(set.servers, before.Name)
		set.tally(before, -1)
	}
	if after != nil {
		after.role, after.rank = set.roleOf(after), appendRank(nil, &after.Server, set.Priorities)
		after.outdated = after.Revision != set.Revision
		set.servers[after.Name] = after
		set.tally(after, 1)
	}
	set.hosts.replace(before, after)
}

func (set *setState) tally(s *server, sign int) {
	set.count[s.role] += sign
	set.totals.add(&s.Server, int64(sign))
	addTo(set.byRevision, s.Revision, sign)
	if s.unsynced {
		addTo(set.unsynced, s.Node, sign)
	}
	if s.outdated {
		set.outdated[s.role] += sign
	} else if s.State.Serving() {
		set.updatedServing += sign
	}
	if s.outdated && s.State != api.ServerShutdown {
		addTo(set.outdatedStates, revisionState{s.Revision, s.Build, s.State}, sign)
	}
	if s.Surplus {
		set.surplus += sign
	}
	mark := func(names nameSet, applies bool) {
		if applies {
			names.put(s.Name, sign > 0)
		}
	}
	mark(set.noRoom, s.Reason == api.ReasonNoNodeFits && !s.outdated)
	mark(set.unlimited, s.Unlimited != "" && !s.State.Ended())
	mark(set.delayed, s.Delayed)
}

// addTo changes a count, and removes one that is 0.
func addTo[K comparable](counts map[K]int, key K, change int) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// edited returns a server with all of a change but its state.
func (set *setState) edited(s *server, change *api.ServerChange) (next server, err error) {
	next = *s
	next.requested = true
	next.Server, err = s.Edit(change)
	return next, cmp.Or(err, checkNewKeys("counters", set.totals.counters, change.Counters), checkNewKeys("lists", set.totals.lists, change.Lists))
}

// record returns the set with its status as it stands. The controller changes nothing that it shares.
func (set *setState) record() setRecord {
	record := set.setRecord
	record.Status, record.States = set.totals.status(set.Template), maps.Clone(set.totals.states)
	record.Status.Allocations, record.Status.Conditions = set.Status.Allocations, set.Status.Conditions
	record.Status.UpdatedReplicas, record.Status.Rollout = record.Status.Replicas-set.outdatedLeft(), set.rolloutStatus()
	record.Status.OtherRevisions = set.otherRevisions()
	return record
}

func (set *setState) answer() api.Set { return set.record().show() }

// withRole returns the servers that have one of the roles.
func (set *setState) withRole(least, most role) (servers []*server) {
	for _, s := range set.servers {
		if least <= s.role && s.role <= most {
			servers = append(servers, s)
		}
	}
	return servers
}

// serversOn returns the servers on a node, in a list that stays as it is when they change.
func (set *setState) serversOn(node string) []*server {
	return slices.Collect(set.hosts.serversOn(node))
}
