package nftables

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// checkEvery is how soon a table that another program has removed is written again.
const checkEvery = time.Second

// change gives a service the wanted routes, and takes its others away. If running is not nil,
// it only ends the flows of all other holders.
type change struct {
	service string
	wanted  map[listener]*route
	running map[holder]bool
	done    chan outcome

	// taken has the wanted listeners that other services have.
	taken   []listener
	outcome outcome
}

// outcome is the result of a change for its service.
type outcome struct {
	// applied is false if the table may be as before.
	applied bool
	// listening says that the service has at least one of its listeners.
	listening bool
	err       error
}

// work takes the changes, and mends the table, until the provider is closed.
func (p *Provider) work() {
	defer close(p.closed)
	check, resync := time.NewTicker(checkEvery), time.NewTicker(p.Resync)
	defer check.Stop()
	defer resync.Stop()
	for {
		select {
		case <-p.closing:
			return
		case first := <-p.changes:
			batch := []*change{first}
			for range len(p.changes) {
				batch = append(batch, <-p.changes)
			}
			p.apply(batch)
			p.apply(p.unblocked())
			for _, c := range batch {
				c.done <- c.outcome
			}
		case <-check.C:
			if p.table.wasRemoved() {
				p.Log.Warn("another program has removed the table or its rules, so it is written again", "table", p.table.name)
				p.mend()
			}
		case <-resync.C:
			if p.table.mayDiffer() && !p.table.hasInherited() {
				p.mend()
			}
		}
	}
}

func (p *Provider) mend() {
	if err := p.table.mend(); err != nil {
		p.Log.Error("cannot write the table", "table", p.table.name, "error", err)
	}
}

// unblocked returns the changes that wait for a listener which is now free.
func (p *Provider) unblocked() (changes []*change) {
	for _, name := range slices.Sorted(maps.Keys(p.blocked)) {
		if c := p.blocked[name]; slices.ContainsFunc(c.taken, func(l listener) bool { return p.table.routes[l] == nil }) {
			changes = append(changes, c)
		}
	}
	return changes
}

// apply halves a batch that fails, until the change at fault is alone.
func (p *Provider) apply(batch []*change) {
	if len(batch) == 0 {
		return
	}
	next := map[listener]*route{}
	for _, c := range batch {
		p.plan(c, next)
	}
	err := p.table.commit(next)
	for _, c := range batch {
		p.noteSets(c.service)
	}
	switch {
	case err == nil:
	case len(batch) == 1:
		batch[0].outcome = outcome{err: err}
	default:
		p.apply(batch[:len(batch)/2])
		p.apply(batch[len(batch)/2:])
	}
}

// noteSets records the sets of a service's targets, for other goroutines to read.
func (p *Provider) noteSets(service string) {
	found := map[string]bool{}
	for _, r := range p.table.services[service] {
		for _, h := range r.targets {
			if _, set := h.split(); set != "" {
				found[set] = true
			}
		}
	}
	p.setsMu.Lock()
	defer p.setsMu.Unlock()
	delete(p.sets, service)
	if len(found) > 0 {
		p.sets[service] = slices.Sorted(maps.Keys(found))
	}
}

// plan adds to next the routes that a change leads to, with nil for those that go.
func (p *Provider) plan(c *change, next map[listener]*route) {
	present := p.table.services[c.service]
	c.outcome, c.taken = outcome{applied: true}, nil
	if c.running != nil {
		for l, r := range present {
			if !r.inherited {
				next[l] = r.withRunning(c.running)
			}
		}
		return
	}

	for l := range present {
		next[l] = nil
	}
	var problems []error
	for _, l := range slices.SortedFunc(maps.Keys(c.wanted), compareListeners) {
		var err error
		if owner := ownerOf(p.table.routes[l], next[l]); owner == "" {
			err = probe(l)
		} else if owner != c.service {
			err = fmt.Errorf("the service %s has it", owner)
			c.taken = append(c.taken, l)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("cannot listen on %v: %w", l, err))
			continue
		}
		next[l], c.outcome.listening = c.wanted[l].withTargetsOf(present[l]), true
	}
	c.outcome.err = errors.Join(problems...)
	delete(p.blocked, c.service)
	if len(c.taken) > 0 {
		p.blocked[c.service] = c
	}
}

// ownerOf returns the service that has a listener, or else the one that is about to, or "".
func ownerOf(present, planned *route) string {
	if r := cmp.Or(present, planned); r != nil {
		return r.service
	}
	return ""
}

func compareListeners(a, b listener) int {
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.protocol, b.protocol))
}
