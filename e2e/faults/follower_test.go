package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// A follower pauses once it has caught up, so that it costs little.
const followerPause, followerWait = 200 * time.Millisecond, 300 * time.Millisecond

// change is an event of a lease or a server, as far as the checks need it.
type change struct {
	at     time.Time
	action api.Action
	object shownObject
}

// shownObject is a lease, which has an id, or a server, which has a name.
type shownObject struct {
	Node      string          `json:"node"`
	ID        string          `json:"id"`
	Serial    uint64          `json:"serial"`
	Set       string          `json:"set"`
	Name      string          `json:"name"`
	State     api.ServerState `json:"state"`
	Version   string          `json:"version"`
	CreatedAt time.Time       `json:"createdAt"`
	Ports     shownPorts      `json:"ports"`
	Labels    struct{ Origin, Attempt string }
	Counters  struct{ Score api.Counter }
}

// shownPorts is empty for the kinds whose ports are no list.
type shownPorts []api.Port

func (p *shownPorts) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return nil
	}
	return json.Unmarshal(data, (*[]api.Port)(p))
}

func (c change) isOfLease() bool { return c.object.ID != "" }

func (c change) String() string {
	o, at := c.object, c.at.Format("15:04:05.000")
	if c.isOfLease() {
		return fmt.Sprintf("%s %s %s on %s, serial %d", at, c.action, o.ID, o.Node, o.Serial)
	}
	return fmt.Sprintf("%s %s %s, %s at version %s", at, c.action, o.Name, o.State, o.Version)
}

// interest is what a follower asks for, and how.
type interest struct {
	name, filter string
	// matches says what the filter means. It shares no logic with portd.
	matches func(change) bool
	waits   bool
	// rests stops at its first event, and reads all others at the end, from what the replicas have stored.
	rests bool
}

// interests begin with the one that the others are compared with.
var interests = []interest{
	{name: "all", waits: true, matches: func(change) bool { return true }},
	{name: "node", filter: "node=" + machineOn(0), waits: true, matches: func(c change) bool { return c.object.Node == machineOn(0) }},
	{name: "set", filter: "set=" + packedSet, matches: func(c change) bool {
		set, _, _ := serverOf(api.Lease{ID: c.object.ID})
		return c.object.Set == packedSet || c.isOfLease() && set == packedSet
	}},
	{name: "port", filter: fmt.Sprintf("kind=lease&port=%d", firstGamePort), rests: true, matches: func(c change) bool {
		return c.isOfLease() && slices.ContainsFunc(c.object.Ports, func(p api.Port) bool { return p.HostPort == firstGamePort })
	}},
}

// follower asks for each page through any member, with any limit, and hangs up on some.
type follower struct {
	interest
	visitor *visitor
	cursor  string
	changes []change
}

// read takes the next page, and reports whether it was empty. A cursor that has expired fails the test.
func (f *follower) read(limit int, wait time.Duration) (caughtUp bool, _ error) {
	path := fmt.Sprintf("/v1/events?%s&limit=%d", f.filter, limit)
	if f.cursor != "" {
		path += "&after=" + url.QueryEscape(f.cursor)
	}
	if wait > 0 {
		path += "&wait=" + wait.String()
	}
	page, o := ask[struct {
		Items []struct {
			Time   time.Time
			Kind   api.Kind
			Action api.Action
			Object shownObject
		}
		Next string
	}](f.visitor, http.MethodGet, path, nil)
	if o.err != nil {
		return false, o.err
	}
	if len(page.Items) > limit || page.Next == "" {
		f.visitor.t.Errorf("%s was answered with %d events and the cursor %q", path, len(page.Items), page.Next)
	}
	for _, e := range page.Items {
		if e.Kind == api.KindLease || e.Kind == api.KindServer {
			f.changes = append(f.changes, change{e.Time, e.Action, e.Object})
		}
	}
	f.cursor = page.Next
	f.visitor.history.noteIf("followed_"+f.name, len(f.changes) > 0)
	f.visitor.history.noteIf("page_cut_short", len(page.Items) == limit)
	return len(page.Items) == 0, nil
}

func (f *follower) follow(ctx context.Context, v *visitor) {
	if f.rests && len(f.changes) > 0 {
		<-ctx.Done()
		return
	}
	var wait time.Duration
	if f.waits {
		wait = followerWait
	}
	f.visitor, v.impatient = v, true
	limit, before := 1<<v.random.IntN(9), len(f.changes)
	if _, err := f.read(limit, wait); err != nil || len(f.changes)-before < limit/2 || len(f.changes) == before {
		v.pause(ctx, followerPause)
	}
}

// followers are one for each interest.
type followers struct {
	*group
	each []*follower
	// since is a time from which the history has every change. It is zero if the history is as old as the cluster.
	since time.Time
}

func (r *round) newFollowers() *followers {
	all := &followers{group: r.newGroup()}
	for _, i := range interests {
		all.each = append(all.each, &follower{interest: i})
	}
	return all
}

// start has them begin with the oldest event.
func (all *followers) start() {
	for _, f := range all.each {
		all.group.start("the follower of "+f.name, func(v *visitor, ctx context.Context) { f.follow(ctx, v) })
	}
}

// startLate is for a cluster that had leases and servers before its history began. It returns the time of the oldest event.
func (all *followers) startLate() (oldest time.Time) {
	all.t.Helper()
	portdtest.Eventually(all.t, func() error {
		page, err := operate[api.ChangeEvents](all.round, http.MethodGet, "/v1/events?limit=1", nil)
		if err != nil || len(page.Items) == 0 {
			return fmt.Errorf("there is no event yet: %w", err)
		}
		oldest = page.Items[0].Time
		return nil
	})
	all.since = time.Now()
	all.start()
	return oldest
}

// catchUp stops the followers, and reads for each until it gets an empty page.
func (all *followers) catchUp() {
	all.t.Helper()
	all.stop()
	for _, f := range all.each {
		f.visitor = all.newVisitor("the follower of " + f.name)
		portdtest.Eventually(all.t, func() error {
			for {
				if caughtUp, err := f.read(api.DefaultLimit, 0); caughtUp || err != nil {
					return err
				}
			}
		})
	}
}

// finish checks the events of a cluster that has settled. An answered write's event must be there at once.
// But a request that was given up on may still land, so the followers and the census may need another look to agree.
func (all *followers) finish(final census) {
	all.t.Helper()
	all.catchUp()
	report(all.t, all.judgeAnswers())
	portdtest.Eventually(all.t, func() error {
		rebuilt, anomalies := rebuild(all.each[0].changes, all.since)
		if report(all.t, anomalies); all.t.Failed() {
			return nil
		}
		err := firstFew(slices.Concat(rebuilt.differences(final), all.judgeFilters()))
		if err != nil {
			final = all.takeCensus()
			all.catchUp()
		}
		return err
	})
	all.t.Logf("the followers agree with the cluster, after %d events of leases and servers", len(all.each[0].changes))
}

// wantExpired checks that a restored cluster refuses the cursors of the old one.
func (all *followers) wantExpired() {
	all.t.Helper()
	for _, f := range all.each {
		_, err := operate[api.ChangeEvents](all.round, http.MethodGet, "/v1/events?after="+url.QueryEscape(f.cursor), nil)
		portdtest.Fails(all.t, err, api.ErrExpired)
	}
}

func probeEvents(ctx context.Context, via *portdtest.Client) error {
	return portdtest.ErrorOf(call[api.ChangeEvents](ctx, via, http.MethodGet, "/v1/events", nil))
}
