package serverset

import (
	"cmp"
	"maps"

	"github.com/portd/portd/api"
)

// names is a set of servers' names.
type names map[string]struct{}

func (n names) include(name string, present bool) {
	if present {
		n[name] = struct{}{}
	} else {
		delete(n, name)
	}
}

// appendSome appends any of the names, until list has limit.
func (n names) appendSome(list []string, limit int) []string {
	for name := range n {
		if len(list) >= limit {
			break
		}
		list = append(list, name)
	}
	return list
}

// setState is a set as its controller holds it: the records, and indexes that make a
// claim or a report cost the same whatever the set's size.
type setState struct {
	setRecord
	servers map[string]*server
	// claims are those that hold, by id, and claimIDs their ids by server.
	claims   map[string]claim
	claimIDs map[string][]string

	count  roleCounts
	totals totals
	hosts  hosts
	// unplaced and virtual are the Pending servers without and with a lease.
	doomed, unplaced, virtual names
	// unannounced are the Shutdown servers that the supplier has not been told of.
	unannounced names
	// unsynced counts the unsynced servers by node.
	unsynced map[string]int

	// loads are kept through one scale-down. counting is set while they are fetched.
	loads    nodeLoads
	counting bool
}

func newSetState(record setRecord) *setState {
	p := &setState{setRecord: record, claims: map[string]claim{}, claimIDs: map[string][]string{}}
	p.reindex()
	return p
}

// reindex follows a change to the set that could alter its servers' roles or order.
func (p *setState) reindex() {
	servers := p.servers
	p.servers, p.count, p.totals, p.hosts = make(map[string]*server, len(servers)), roleCounts{}, newTotals(), newHosts(p.Scheduling)
	p.doomed, p.unplaced, p.virtual, p.unannounced = names{}, names{}, names{}, names{}
	p.unsynced = map[string]int{}
	for _, s := range servers {
		p.replace(nil, new(*s))
	}
}

// replace takes out before and puts in after, which it comes to own. Either may be nil.
func (p *setState) replace(before, after *server) {
	if before != nil {
		delete(p.servers, before.Name)
		p.index(before, -1)
	}
	if after != nil {
		after.rank, p.servers[after.Name] = rankOf(&after.Server, p.Priorities), after
		p.index(after, 1)
	}
	p.hosts.replace(before, after)
}

func (p *setState) index(s *server, sign int) {
	role := roleOf(s, &p.setRecord)
	p.count[role] += sign
	p.totals.add(&s.Server, int64(sign))
	if s.unsynced {
		p.unsynced[s.Node] += sign
		if p.unsynced[s.Node] == 0 {
			delete(p.unsynced, s.Node)
		}
	}
	switch present := sign > 0; {
	case role == doomed:
		p.doomed.include(s.Name, present)
	case role == ignored:
		p.unannounced.include(s.Name, present)
	case s.State != api.ServerPending:
	case s.hasLease():
		p.virtual.include(s.Name, present)
	default:
		p.unplaced.include(s.Name, present)
	}
}

// edited returns a server with all of a change but its state.
func (p *setState) edited(s *server, change *api.ServerChange) (next server, err error) {
	next = *s
	next.Server, err = s.Edit(change)
	return next, cmp.Or(err, checkNewKeys("counters", p.totals.counters, change.Counters), checkNewKeys("lists", p.totals.lists, change.Lists))
}

// record returns the set with its status as it stands. The controller changes nothing that it shares.
func (p *setState) record() setRecord {
	record := p.setRecord
	record.Status, record.States = p.totals.status(p.Template), maps.Clone(p.totals.states)
	return record
}

func (p *setState) answer() api.Set { return new(p.record()).show() }

// withRole returns the servers that have one of the roles.
func (p *setState) withRole(least, most role) (servers []*server) {
	for _, s := range p.servers {
		if role := roleOf(s, &p.setRecord); least <= role && role <= most {
			servers = append(servers, s)
		}
	}
	return servers
}
