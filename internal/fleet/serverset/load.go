package serverset

import (
	"strings"

	"github.com/portd/portd/raftfsm"
)

// load builds a controller's memory from the log.
func (c *controller) load(view *raftfsm.View) {
	c.sets, c.setsOn = map[string]*setState{}, map[string]map[*setState]struct{}{}
	c.removed, c.frontends, c.ballots = map[string]*removedServers{}, frontends{}, map[string]ballot{}
	c.lines, c.recoveries = map[string]*line{}, map[serverRef]*recovery{}
	c.beginBatch()
	for stored := range setKind.All(view) {
		c.sets[stored.Name] = newSetState(stored.Value)
	}
	c.loadParts(view)
	for _, set := range c.sets {
		c.loadServers(view, set)
	}
	c.loadClaims(view)

	var removed []*server
	for stored := range removedKind.All(view) {
		removed = append(removed, stored.Value)
	}
	c.loadRemoved(removed)
	for _, frontend := range listFrontends(view, struct{}{}) {
		c.frontends.add(frontend)
	}
}

// loadParts loads the records that end with their set.
func (c *controller) loadParts(view *raftfsm.View) {
	// A leader of feature level 1 removes a set without them.
	withSet := func(kind, name string, load func(set *setState, rest string)) {
		if setName, rest, _ := strings.Cut(name, "/"); c.sets[setName] != nil {
			load(c.sets[setName], rest)
		} else {
			c.erase(kind, name)
		}
	}
	for stored := range revisionKind.All(view) {
		withSet(string(revisionKind), stored.Name, func(set *setState, _ string) { set.revisions[stored.Value.Revision] = stored.Value })
	}
	for stored := range nodeKind.All(view) {
		withSet(string(nodeKind), stored.Name, func(set *setState, node string) { set.putNode(node, stored.Value) })
	}
	for record := range view.Records(string(timerKind), "") {
		_, key := parseTimer(record.Name)
		withSet(string(timerKind), record.Name, func(set *setState, _ string) { set.timers[key] = struct{}{} })
	}
}

func (c *controller) loadServers(view *raftfsm.View, set *setState) {
	for stored := range serverKind.Within(view, within(set.Name, ""), "", "") {
		s := stored.Value
		s.fillDefaults()
		s.size = len(view.Record(string(serverKind), stored.Name).Value)
		c.replace(set, nil, s)
		set.rememberFirstID(s)
	}
	for node := range set.nodes {
		if set.hosts.byNode[node] == nil {
			c.forgetStanding(set, node)
		}
	}
	set.markAllStale()
	c.queuePass(set)
}

func (c *controller) loadClaims(view *raftfsm.View) {
	for stored := range claimKind.All(view) {
		name, id, _ := strings.Cut(stored.Name, "/")
		if set, s := c.find(serverRef{name, stored.Value.Server}); s != nil && s.AllocatedAt == stored.Value.AllocatedAt {
			set.remember(id, stored.Value)
		} else {
			c.lapsedClaims = append(c.lapsedClaims, stored.Name)
		}
	}
	for stored := range ballotKind.All(view) {
		c.ballots[stored.Name] = stored.Value
	}
}
