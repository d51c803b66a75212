package faults

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/portd/portd/api"
)

var (
	errEventOutOfTurn = errors.New("an event does not follow from those before it")
	errEventMissing   = errors.New("an answered change has no event")
	errEventUnasked   = errors.New("an event shows a change that was not applied")
	errNotRebuilt     = errors.New("the events do not add up to what the cluster has")
	errFiltered       = errors.New("a follower with a filter did not get just the events that match")
)

// subject is a lease's node and id, or a server's set and name.
type subject struct {
	kind         api.Kind
	within, name string
}

func (c change) subject() subject {
	if c.isOfLease() {
		return subject{api.KindLease, c.object.Node, c.object.ID}
	}
	return subject{api.KindServer, c.object.Set, c.object.Name}
}

// sequence is the same for events that must come in order: those of a node's leases, or of a server.
func (c change) sequence() subject {
	if c.isOfLease() {
		return subject{api.KindLease, c.object.Node, ""}
	}
	return c.subject()
}

func (c change) begins() bool { return c.action == api.ActionGranted || c.action == api.ActionCreated }

func (c change) ends() bool { return c.action == api.ActionEnded || c.action == api.ActionRemoved }

func (c change) version() uint64 {
	number, _ := strconv.ParseUint(c.object.Version, 10, 64) // 0 follows no other
	return number
}

// rebuilt is the cluster as a follower knows it.
type rebuilt struct {
	// since is as in [followers].
	since  time.Time
	latest map[subject]change
	// lastGrants are by node.
	lastGrants map[string]change
}

// rebuild applies events in order, and returns those that were repeated, or follow a gap.
func rebuild(changes []change, since time.Time) (_ rebuilt, anomalies []error) {
	r := rebuilt{since, map[subject]change{}, map[string]change{}}
	for _, c := range changes {
		before, known := r.latest[c.subject()]
		if !r.follows(c, before, known) {
			anomalies = append(anomalies, fmt.Errorf("%w:\n\t%v\n\t%v", errEventOutOfTurn, before, c))
		}
		if c.action == api.ActionGranted {
			if last := r.lastGrants[c.object.Node]; c.object.Serial <= last.object.Serial {
				anomalies = append(anomalies, fmt.Errorf("%w:\n\t%v\n\t%v", errEventOutOfTurn, last, c))
			}
			r.lastGrants[c.object.Node] = c
		}
		r.latest[c.subject()] = c
	}
	return r, anomalies
}

func (r rebuilt) follows(c, before change, known bool) bool {
	switch {
	case !known:
		return c.begins() || c.object.CreatedAt.Before(r.since)
	case c.begins() != before.ends():
		return false
	case c.isOfLease():
		return c.begins() || c.object.Serial == before.object.Serial
	default:
		return c.version() > before.version()
	}
}

// differences compares only what makes an event: a server's version also changes when it is given a message.
func (r rebuilt) differences(c census) (problems []error) {
	describe := func(o shownObject) string {
		if o.State == api.ServerPending {
			o.Ports = nil // those of a virtual node come without an event
		}
		return fmt.Sprintf("serial %d, %s on %s with %v, %+v, score %d", o.Serial, o.State, o.Node, portsOf(o.Ports), o.Labels, o.Counters.Score.Count)
	}
	exists := map[subject]bool{}
	for _, o := range c.shownObjects() {
		who := change{object: o}.subject()
		exists[who] = true
		last, known := r.latest[who]
		if !known && o.CreatedAt.Before(r.since) {
			continue
		}
		if !known || last.ends() || describe(last.object) != describe(o) {
			problems = append(problems, fmt.Errorf("%w: %v has %s, but its last event is %v, with %s", errNotRebuilt, who, describe(o), last, describe(last.object)))
		}
	}
	for who, last := range r.latest {
		if !last.ends() && !exists[who] {
			problems = append(problems, fmt.Errorf("%w: %v is gone, but its last event is %v", errNotRebuilt, who, last))
		}
	}
	return problems
}

// shownObjects leaves out the leases of virtual nodes, which have no events.
func (c census) shownObjects() (all []shownObject) {
	virtual := map[string]bool{}
	for _, n := range c.nodes {
		virtual[n.Name] = n.Status.Virtual
	}
	add := func(o shownObject, labels api.Labels) {
		o.Labels.Origin, o.Labels.Attempt = labels["origin"], labels[attemptLabel]
		all = append(all, o)
	}
	for _, l := range c.leases {
		if !virtual[l.Node] {
			add(shownObject{Node: l.Node, ID: l.ID, Serial: l.Serial, CreatedAt: l.CreatedAt, Ports: l.Ports}, l.Labels)
		}
	}
	for _, s := range c.servers {
		o := shownObject{Node: s.Node, Set: s.Set, Name: s.Name, State: s.State, CreatedAt: s.CreatedAt, Ports: s.Ports}
		o.Counters.Score = s.Counters[scoreCounter]
		add(o, s.Labels)
	}
	return all
}

// judgeFilters compares each follower with the one that has no filter.
func (all *followers) judgeFilters() (anomalies []error) {
	sequences := func(changes []change, matches func(change) bool) map[subject][]string {
		grouped := map[subject][]string{}
		for _, c := range changes {
			if matches(c) {
				grouped[c.sequence()] = append(grouped[c.sequence()], c.String())
			}
		}
		return grouped
	}
	whole := all.each[0]
	for _, f := range all.each[1:] {
		got, want := sequences(f.changes, whole.matches), sequences(whole.changes, f.matches)
		for who, changes := range got {
			if !slices.Equal(changes, want[who]) {
				anomalies = append(anomalies, fmt.Errorf("%w: %s got %q, want %q", errFiltered, f.filter, changes, want[who]))
			}
			delete(want, who)
		}
		for _, changes := range want {
			anomalies = append(anomalies, fmt.Errorf("%w: %s got none of %q", errFiltered, f.filter, changes))
		}
	}
	return anomalies
}

// judgeAnswers compares the events with what clients were told of their grants, frees, claims and reports.
func (all *followers) judgeAnswers() (anomalies []error) {
	h, changes := all.history, all.each[0].changes
	var since time.Duration
	if !all.since.IsZero() {
		since = all.since.Sub(h.began)
	}
	h.update(func() { // the agents still run
		anomalies = slices.Concat(judgeLeaseEvents(changes, h.operations, since), judgeServerEvents(changes, h.claims.attempts, h.counts, since))
	})
	return anomalies
}

func judgeLeaseEvents(changes []change, operations []operation, since time.Duration) (anomalies []error) {
	grants, ends := map[string]shownObject{}, map[subject]int{} // grants are by origin
	for _, c := range changes {
		switch c.action {
		case api.ActionGranted:
			grants[c.object.Labels.Origin] = c.object
		case api.ActionEnded:
			ends[c.subject()]++
		}
	}
	leastEnds, mostEnds := map[subject]int{}, map[subject]int{}
	for _, o := range operations {
		switch request := o.request.(type) {
		case allocate:
			shown, hasEvent := grants[fmt.Sprint(request.origin)]
			granted, _ := o.answer.(lease)
			isGranted := granted.origin == request.origin
			if isGranted && o.from >= since && (shown.Serial != granted.serial || !slices.Equal(portsOf(shown.Ports), []int{granted.port})) {
				anomalies = append(anomalies, fmt.Errorf("%w: %v", errEventMissing, o))
			}
			if hasEvent && !isGranted && o.answer != (unknown{}) {
				anomalies = append(anomalies, fmt.Errorf("%w: %v", errEventUnasked, o))
			}
		case free:
			who := subject{api.KindLease, o.node, request.id.String()}
			if o.answer == freed(true) && o.from >= since {
				leastEnds[who]++
			}
			if o.answer == freed(true) || o.answer == (unknown{}) {
				mostEnds[who]++
			}
		}
	}
	for who, most := range mostEnds {
		if ends[who] < leastEnds[who] {
			anomalies = append(anomalies, fmt.Errorf("%w: %v was freed %d times, and has %d ends", errEventMissing, who, leastEnds[who], ends[who]))
		} else if ends[who] > most {
			anomalies = append(anomalies, fmt.Errorf("%w: %v was freed at most %d times, and has %d ends", errEventUnasked, who, most, ends[who]))
		}
	}
	return anomalies
}

func judgeServerEvents(changes []change, attempts []attempt, counts []count, since time.Duration) (anomalies []error) {
	type claimed struct{ server, attempt string }
	type scored struct {
		server string
		score  int64
	}
	claims, scores := map[claimed]bool{}, map[scored]bool{}
	for _, c := range changes {
		if o := c.object; o.State == api.ServerAllocated {
			claims[claimed{o.Name, o.Labels.Attempt}], scores[scored{o.Name, o.Counters.Score.Count}] = true, true
		}
	}
	for _, a := range attempts {
		if a.err == nil && a.got.attempt == a.name && a.from >= since && !claims[claimed{a.got.server, a.name}] {
			anomalies = append(anomalies, fmt.Errorf("%w: %v", errEventMissing, a))
		}
	}
	for _, c := range counts {
		if c.increment && c.err == nil && c.from >= since && !scores[scored{c.server, c.shown}] {
			anomalies = append(anomalies, fmt.Errorf("%w: %v", errEventMissing, c))
		}
	}
	return anomalies
}

// firstFew keeps a failure's message short.
func firstFew(problems []error) error { return errors.Join(problems[:min(len(problems), 3)]...) }
