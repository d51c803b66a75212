package main

import (
	"context"
	"fmt"
	"log"
	"time"
)

// historyFindings are the figures of the history part, by round.
type historyFindings struct {
	// These are ops a second.
	kept, notKept, followed series
	// lags are the seconds that the last follower took to catch up after a run.
	lags       series
	eventBytes series
	// searches are the milliseconds that each of the questions took.
	searches map[*question]series
}

func measureHistory(ctx context.Context, l *lab, opts options, rep *report) error {
	if err := measureHistoryWrites(ctx, l, opts, rep); err != nil {
		return err
	}
	return measureSearches(ctx, l, opts, rep)
}

// A variant is one of the members whose throughputs are compared.
type variant struct {
	contender
	member *portdMember
	tuning tuning
}

func startVariant(ctx context.Context, l *lab, name string, flags ...string) (*variant, error) {
	m, running, err := deployPortd(ctx, l, flags...)
	return &variant{contender: contender{&system{name: name}, running}, member: m}, err
}

func (v *variant) measure(ctx context.Context, length time.Duration, rates *series) error {
	result, err := v.run(ctx, c256, v.tuning, length, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", v.name, err)
	}
	*rates = append(*rates, result.OpsPerSecond())
	log.Printf("round %d  %-12s %8.0f ops/s", len(*rates), v.name, result.OpsPerSecond())
	return nil
}

// measureHistoryWrites has three members take turns. The followers have one of their own, since a member
// goes on matching events for a while after a follower has left.
func measureHistoryWrites(ctx context.Context, l *lab, opts options, rep *report) error {
	kept, err := startVariant(ctx, l, "history")
	if err != nil {
		return err
	}
	notKept, err := startVariant(ctx, l, "no history", "--history", "0")
	if err != nil {
		return err
	}
	followed, err := startVariant(ctx, l, "followers")
	if err != nil {
		return err
	}
	all, err := startFollowers(ctx, followed.member.addr())
	if err != nil {
		return err
	}
	defer all.stop()
	followed.dial = all.dialLoad

	rep.noteVersion(portd, kept.version)
	rep.note("History: %d rounds at %s, of %v a run, and of %v beside followers.", opts.rounds, c256.title, opts.runLength, longRun*opts.runLength)
	for _, v := range []*variant{kept, notKept, followed} { // which also warms each alike
		if v.tuning, err = v.tune(ctx, c256, opts.runLength/trialsPerRun); err != nil {
			return err
		}
	}
	notKept.tuning = kept.tuning // two choices by short trials would only add their noise to the ratio
	if _, err := all.awaitCaughtUp(ctx); err != nil {
		return err
	}

	found := &rep.history
	turns := []func() error{
		func() error { return notKept.measure(ctx, opts.runLength, &found.notKept) },
		func() error { return found.measureKept(ctx, kept, opts.runLength) },
		// The run is long, so that little of the followers' work is left until after it.
		func() error { return found.measureFollowed(ctx, followed, all, longRun*opts.runLength) },
	}
	for range opts.rounds {
		if err := inOrder(turns...); err != nil {
			return err
		}
		turns[0], turns[1] = turns[1], turns[0] // so that neither always runs just after the followers
	}
	return nil
}

func (f *historyFindings) measureKept(ctx context.Context, v *variant, length time.Duration) error {
	before, err := v.member.historyUse(ctx)
	if err != nil {
		return err
	}
	if err := v.measure(ctx, length, &f.kept); err != nil {
		return err
	}
	after, err := v.member.historyUse(ctx)
	f.eventBytes = append(f.eventBytes, (after.bytes-before.bytes)/(after.events-before.events))
	return err
}

func (f *historyFindings) measureFollowed(ctx context.Context, v *variant, all *followers, length time.Duration) error {
	if err := v.measure(ctx, length, &f.followed); err != nil {
		return err
	}
	lag, err := all.awaitCaughtUp(ctx)
	f.lags = append(f.lags, lag.Seconds())
	return err
}

// historyUse is the size of a history's files, and the events of the leases that have come and gone.
type historyUse struct{ bytes, events float64 }

func (m *portdMember) historyUse(ctx context.Context) (historyUse, error) {
	metrics, err := m.metrics(ctx)
	if err != nil {
		return historyUse{}, err
	}
	used, err := m.diskUse()
	return historyUse{used.history, 2 * metrics.sum("portd_leases_ended_total")}, err
}

func (r *report) historyRows() (rows []string) {
	add := func(title string, figures series, format func(float64) string) {
		if len(figures) > 0 {
			rows = append(rows, tableRow(title, withSpread(figures, format, "")))
		}
	}
	add("ops/s with `--history 0`", r.history.notKept, wholeNumber)
	add("ops/s with a history", r.history.kept, wholeNumber)
	add("ops/s beside the followers", r.history.followed, wholeNumber)
	add("the last follower catches up after a run, s", r.history.lags, twoDecimals)
	for _, q := range questions {
		add("who held a port "+q.title+", ms", r.history.searches[q], twoDecimals)
	}
	return rows
}

var historyTargets = []target{
	{
		title:   "throughput with a history, to `--history 0`",
		figures: func(f findings) series { return f.history.kept.over(f.history.notKept) },
		bound:   atLeast, floor: 0.9, goal: 0.97,
	},
	{
		title:   "disk an event of the load",
		figures: func(f findings) series { return f.history.eventBytes }, unit: inBytes,
		bound: atMost, floor: 120, goal: 30,
	},
	{
		title:   "who held a port, the slowest kind of question",
		figures: func(f findings) series { return f.history.slowestSearch() }, unit: inMilliseconds,
		bound: atMost, floor: 1000, goal: 50,
	},
	{
		title:   "throughput beside 1,000 followers of one node each, to none",
		figures: func(f findings) series { return f.history.followed.over(f.history.kept) },
		bound:   atLeast, floor: 0.7, goal: 0.9,
	},
}
