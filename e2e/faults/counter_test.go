package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

var (
	errCountLost    = errors.New("a count was lost")
	errCountDoubled = errors.New("a count was doubled")
)

// count is one request about a server's score: a read, or an increment with ifVersion.
type count struct {
	outcome
	server    string
	increment bool
	// restored marks the score with which a restored cluster began.
	restored bool
	// base is the score at the version that an increment names.
	base int64
	// shown is the score in the answer.
	shown int64
}

func (c count) String() string {
	if c.increment {
		return fmt.Sprintf("%s: increment from %d showed %d, %v", c.server, c.base, c.shown, c.outcome)
	}
	return fmt.Sprintf("%s: read showed %d, %v", c.server, c.shown, c.outcome)
}

func (g *group) startScorers(claimed *api.Server) {
	for i := range 2 {
		g.start("a scorer of "+claimed.Name, func(v *visitor, ctx context.Context) {
			v.impatient = i == 1
			v.score(ctx, claimed)
		})
	}
}

// score reads a server, and repeats one increment until it is settled.
func (v *visitor) score(ctx context.Context, claimed *api.Server) {
	v.pause(ctx, lookPause)
	path := serverPath(claimed.Set, claimed.Name)
	read, o := ask[api.Server](v, http.MethodGet, path, nil)
	if o.err != nil {
		return
	}
	v.history.addCount(count{outcome: o, server: claimed.Name, shown: scoreOf(read)})

	change := api.ServerChange{IfVersion: read.Version, Counters: map[string]api.CounterChange{scoreCounter: {Action: api.Increment}}}
	for ctx.Err() == nil {
		changed, o := ask[api.Server](v, http.MethodPost, path, change, api.ErrConflict)
		v.history.addCount(count{outcome: o, server: claimed.Name, increment: true, base: scoreOf(read), shown: scoreOf(changed)})
		if o.settled() {
			return
		}
	}
}

func scoreOf(s api.Server) int64 { return s.Counters[scoreCounter].Count }

func (h *history) addCount(c count) { h.update(func() { h.counts = append(h.counts, c) }) }

func (h *history) addScores(c census) {
	for _, s := range c.scored() {
		h.addCount(count{outcome: outcome{span: c.span}, server: s.Name, shown: scoreOf(s)})
	}
}

func (c census) scored() []api.Server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s api.Server) bool { return s.Set != lastingSet || s.State == api.ServerReserved })
}

// judgeCounts returns the first anomaly of each server.
func judgeCounts(counts []count) (anomalies []error) {
	byServer := map[string][]count{}
	for _, c := range counts {
		byServer[c.server] = append(byServer[c.server], c)
	}
	for _, ofServer := range byServer {
		if err := judgeScore(ofServer); err != nil {
			anomalies = append(anomalies, err)
		}
	}
	return anomalies
}

// judgeScore goes through the starts and ends of one server's requests in order of time.
// An answer must show at least what earlier answers did. And as only one increment can
// follow each version, it shows at most one more than the highest base that was sent.
func judgeScore(counts []count) error {
	type moment struct {
		at    time.Duration
		index int
		ends  bool
	}
	var moments []moment
	for i, c := range counts {
		moments = append(moments, moment{c.from, i, false}, moment{c.to, i, true})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })

	var least, most int64
	leastAtStart, granted := make([]int64, len(counts)), map[int64]bool{}
	for _, m := range moments {
		c := counts[m.index]
		switch {
		case c.restored:
			least, most = c.shown, c.shown
		case !m.ends:
			leastAtStart[m.index] = least
			if c.increment && (c.err == nil || inDoubt(c.err)) {
				most = max(most, c.base+1)
			}
		case c.err != nil:
		case c.shown < leastAtStart[m.index]:
			return fmt.Errorf("%w, as an earlier answer showed %d:\n\t%v", errCountLost, leastAtStart[m.index], c)
		case c.shown > most, c.increment && c.shown > c.base+1:
			return fmt.Errorf("%w:\n\t%v", errCountDoubled, c)
		case c.increment && (c.shown <= c.base || granted[c.base]):
			return fmt.Errorf("%w, as this answered increment added nothing:\n\t%v", errCountLost, c)
		default:
			least = max(least, c.shown)
			granted[c.base] = granted[c.base] || c.increment
		}
	}
	return nil
}

func (t tally) addCounts(counts []count) {
	for _, c := range counts {
		t.addIf("increment", c.increment && c.err == nil)
		t.addIf("increment_stale", errors.Is(c.err, api.ErrConflict))
		t.addIf("increment_uncertain", inDoubt(c.err))
	}
}
