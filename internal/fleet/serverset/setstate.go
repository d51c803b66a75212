package serverset

import (
	"cmp"
	"maps"

	"github.com/portd/portd/api"
)

// setState is a set as its controller holds it: the records, and indexes that
// make a claim, a report or a stop cost the same whatever the set's size.
type setState struct {
	setRecord
	servers map[string]*server
	// claims are those that hold, by id, and claimIDs their ids by server.
	claims   map[string]claim
	claimIDs map[string][]string

	count  roleCounts
	totals totals
	hosts  *hosts
	// unsynced counts the unsynced servers by node.
	unsynced map[string]int

	needsPass bool
	// The loads of the hosts are fetched once for each scale-down.
	hasLoads, fetchingLoads bool
}

func newSetState(record setRecord) *setState {
	set := &setState{setRecord: record, claims: map[string]claim{}, claimIDs: map[string][]string{}}
	set.reindex()
	return set
}

// reindex follows a change to the set that could alter its servers' roles or order.
func (set *setState) reindex() {
	servers := set.servers
	set.servers, set.unsynced = make(map[string]*server, len(servers)), map[string]int{}
	set.count, set.totals, set.hosts = roleCounts{}, newTotals(), newHosts(set.Scheduling)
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
		after.role, after.rank = roleOf(after, set.NodeSelector), rankOf(&after.Server, set.Priorities)
		set.servers[after.Name] = after
		set.tally(after, 1)
	}
	set.hosts.replace(before, after)
}

func (set *setState) tally(s *server, sign int) {
	set.count[s.role] += sign
	set.totals.add(&s.Server, int64(sign))
	if s.unsynced {
		set.unsynced[s.Node] += sign
		if set.unsynced[s.Node] == 0 {
			delete(set.unsynced, s.Node)
		}
	}
}

// edited returns a server with all of a change but its state.
func (set *setState) edited(s *server, change *api.ServerChange) (next server, err error) {
	next = *s
	next.Server, err = s.Edit(change)
	return next, cmp.Or(err, checkNewKeys("counters", set.totals.counters, change.Counters), checkNewKeys("lists", set.totals.lists, change.Lists))
}

// record returns the set with its status as it stands. The controller changes nothing that it shares.
func (set *setState) record() setRecord {
	record := set.setRecord
	record.Status, record.States = set.totals.status(set.Template), maps.Clone(set.totals.states)
	return record
}

func (set *setState) answer() api.Set { return new(set.record()).show() }

// withRole returns the servers that have one of the roles.
func (set *setState) withRole(least, most role) (servers []*server) {
	for _, s := range set.servers {
		if least <= s.role && s.role <= most {
			servers = append(servers, s)
		}
	}
	return servers
}
