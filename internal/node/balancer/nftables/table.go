package nftables

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

// table is the provider's table in the kernel, and what it is known to hold.
type table struct {
	name   string
	nft    program
	kernel *kernel

	routes map[listener]*route
	// services has the same routes, by service.
	services map[string]map[listener]*route

	// generation counts the transactions of all programs, as last seen. foreign says that one
	// which was not this provider's has come since the table was last written whole, and
	// unchecked that one has since the last call of wasRemoved.
	generation         uint32
	foreign, unchecked bool

	// opened has the new listeners whose clients may have flows from before the rules.
	opened map[listener]bool
	// staleAffinity says that a client may be remembered for what is no longer a backend.
	staleAffinity bool
}

// flowKey stands for all the flows from one listener to one target.
type flowKey struct {
	listener listener
	target   netip.AddrPort
}

// flow is an entry of connection tracking. Its listener is where its first packet was sent.
type flow struct {
	flowKey
	translated, answered bool
}

// openTable reads what an earlier provider has left, and writes the parts that all services share.
func openTable(name string, kernel *kernel) (*table, error) {
	t := &table{name: name, kernel: kernel, routes: map[listener]*route{}, services: map[string]map[listener]*route{}, opened: map[listener]bool{}}
	var err error
	if t.nft, err = findProgram(); err != nil {
		return nil, err
	}
	inherited, err := t.nft.readRoutes(name)
	if err != nil {
		return nil, err
	}
	t.note(inherited)
	s := script{table: name}
	s.writeShared()
	// Nothing says what was done to the table while no provider ran.
	t.foreign = true
	if t.run(&s) != nil {
		return t, t.rewrite(t.routes)
	}
	return t, nil
}

// commit gives listeners their next routes, or with nil none, and ends the flows that those do not keep.
func (t *table) commit(next map[listener]*route) error {
	between, ended := make(map[listener]*route, len(next)), map[flowKey]bool{}
	last := map[listener]*route{}
	for l, after := range next {
		var targets []netip.AddrPort
		between[l], targets = interim(t.routes[l], after)
		for _, target := range targets {
			ended[flowKey{l, target}], last[l] = true, after
		}
	}
	if err := t.write(between); err != nil {
		return err
	}
	if err := t.forget(ended); err != nil {
		return err
	}
	return t.write(last)
}

// write changes some routes in one transaction. It puts their backends in the table's order.
func (t *table) write(changed map[listener]*route) error {
	s := script{table: t.name}
	for l, after := range changed {
		before := t.routes[l]
		if before != nil && after != nil {
			arranged := *after
			arranged.backends = arrange(after.backends, before.backends)
			changed[l] = &arranged
		}
		s.writeRoute(l, before, changed[l])
		t.staleAffinity = t.staleAffinity || losesAffinity(l, before, after)
		if after != nil && (before == nil || before.inherited) {
			t.opened[l] = true
		}
	}
	err := t.run(&s)
	if err != nil && t.mayDiffer() {
		all := maps.Clone(t.routes)
		maps.Copy(all, changed)
		maps.DeleteFunc(all, func(_ listener, r *route) bool { return r == nil })
		err = t.rewrite(all)
	}
	if err == nil {
		t.note(changed)
	}
	return err
}

// note records what the kernel now has.
func (t *table) note(changed map[listener]*route) {
	for l, r := range changed {
		if before := t.routes[l]; before != nil {
			delete(t.routes, l)
			delete(t.services[before.service], l)
			if len(t.services[before.service]) == 0 {
				delete(t.services, before.service)
			}
		}
		if r == nil {
			delete(t.opened, l)
			continue
		}
		if t.services[r.service] == nil {
			t.services[r.service] = map[listener]*route{}
		}
		t.routes[l], t.services[r.service][l] = r, r
	}
}

// forget removes what the kernel remembers against the present rules: first the clients' affinity,
// so that a flow which is ended does not find its way back, and then the flows.
func (t *table) forget(ended map[flowKey]bool) error {
	if err := t.forgetStaleAffinity(); err != nil {
		return err
	}
	if len(ended) == 0 && len(t.opened) == 0 {
		return nil
	}
	err := t.kernel.deleteFlows(func(f flow) bool {
		if f.translated {
			return ended[f.flowKey]
		}
		// A client that sent before the rules were there would pass them by for as long as it
		// goes on sending. An answered TCP flow is a connection to a program on this machine.
		return t.opened[f.listener] && (f.listener.protocol != tcp || !f.answered)
	})
	if err != nil {
		return fmt.Errorf("cannot end flows: %w", err)
	}
	clear(t.opened)
	return nil
}

// forgetStaleAffinity goes on until it finds none. A flow that has looked up its client's backend just before
// the entry is deleted writes the entry again, and the client's later flows would keep it there for good.
func (t *table) forgetStaleAffinity() error {
	for deletions := 0; t.staleAffinity; deletions++ {
		remembered, err := t.nft.readAffinity(t.name)
		if err != nil {
			return err
		}
		stale := slices.DeleteFunc(remembered, keptBy(t.routes))
		if t.staleAffinity = len(stale) > 0; t.staleAffinity && deletions == maxAffinityDeletions {
			return fmt.Errorf("%d clients are still remembered for former backends", len(stale))
		}
		s := script{table: t.name}
		s.forgetAffinity(stale)
		if err := t.run(&s); err != nil {
			return err
		}
	}
	return nil
}

// mend writes the table anew.
func (t *table) mend() error {
	if err := t.rewrite(t.routes); err != nil {
		t.unchecked = true
		return err
	}
	return t.forget(nil)
}

// rewrite replaces the table in one transaction, which no flow notices.
func (t *table) rewrite(routes map[listener]*route) error {
	s := script{table: t.name}
	s.removeTable()
	s.writeShared()
	for l, r := range routes {
		s.writeRoute(l, nil, r)
		t.opened[l] = true
	}
	// A table that cannot be read has no affinity worth keeping.
	remembered, _ := t.nft.readAffinity(t.name)
	kept := keptBy(routes)
	s.rememberAffinity(slices.DeleteFunc(remembered, func(a affinity) bool { return !kept(a) }))

	t.mayDiffer()
	t.foreign, t.unchecked = false, false
	err := t.run(&s)
	t.foreign = t.foreign || err != nil
	return err
}

// run runs a script, unless it is empty.
func (t *table) run(s *script) error {
	if s.text.Len() == 0 {
		return nil
	}
	t.mayDiffer()
	if _, err := t.nft.run(&s.text, "-f", "-"); err != nil {
		return err
	}
	t.generation++
	return nil
}

// mayDiffer reports whether another program may have changed the table since it was last written whole.
func (t *table) mayDiffer() bool {
	now, err := t.kernel.generation()
	if err != nil || now != t.generation {
		t.generation, t.foreign, t.unchecked = now, true, true
	}
	return t.foreign
}

// wasRemoved reports whether another program has removed or flushed the table, as the reload of a firewall does.
func (t *table) wasRemoved() bool {
	if !t.mayDiffer() || !t.unchecked {
		return false
	}
	t.unchecked = false
	objects, err := t.nft.list("chain", t.name, "prerouting")
	return errors.Is(err, errMissing) || err == nil && !slices.ContainsFunc(objects, func(o object) bool { return o.Rule != nil })
}

// hasInherited reports whether the table has routes that could not be written again.
func (t *table) hasInherited() bool {
	for _, r := range t.routes {
		if r.inherited {
			return true
		}
	}
	return false
}
