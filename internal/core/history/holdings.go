package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/internal/core/lease"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/shard"
)

// A lease says when and to whom it was granted. So who held a port follows from the leases
// that are held and the events that ended the others, and needs no event of a grant.

type holdingsQuestion struct {
	source
	Query  api.HistoryQuery `json:"query"`
	Window cluster.Window   `json:"window"`
}

type groupHoldings struct {
	Part          cluster.Part[api.Holding] `json:"part"`
	CompleteSince time.Time                 `json:"completeSince"`
}

// Holdings returns a page of the leases that a query asks for, whether they have ended or not.
func (h *History) Holdings(ctx context.Context, query api.HistoryQuery, page api.Page) (history api.History, _ error) {
	if err := cmp.Or(query.Normalize(), h.checkKept(ctx)); err != nil {
		return history, err
	}
	shards := h.Cluster.ShardsOf(query.Node)
	window, err := cluster.WindowOf(ctx, page, len(shards))
	if err != nil {
		return history, err
	}
	answers, err := cluster.Gather(ctx, shards, func(ctx context.Context, group cluster.Group, q holdingsQuestion) (groupHoldings, error) {
		q.source = sourceOf(ctx, group)
		return h.holdings.Ask(ctx, group, q)
	}, holdingsQuestion{Query: query, Window: window})
	if err != nil {
		return history, err
	}
	var parts []cluster.Part[api.Holding]
	for _, answer := range answers {
		parts = append(parts, answer.Part)
		if answer.CompleteSince.After(history.CompleteSince) {
			history.CompleteSince = answer.CompleteSince
		}
	}
	list := cluster.MergeParts(parts, window, func(h *api.Holding) string { return keyOf(h.Node, h.Serial) })
	history.Items, history.Next = list.Items, list.Next
	return history, nil
}

// keyOf sorts by node and then by serial.
func keyOf(node string, serial uint64) string { return fmt.Sprintf("%s %016x", node, serial) }

func (h *History) answerHoldings(ctx context.Context, replica *shard.Shard, q holdingsQuestion) (groupHoldings, error) {
	log, err := h.logToRead(ctx, replica, q.source)
	if err != nil {
		return groupHoldings{}, err
	}
	return search[groupHoldings]{
		source:   q.source,
		isEnough: func(start event.Position) bool { return q.Query.Since.UnixMilli() > start.Time },
		here: func(ctx context.Context, start event.Position) (groupHoldings, error) {
			part, err := findHoldings(ctx, replica.Local(), log, start.Count, &q)
			return groupHoldings{part, h.completeSince(start)}, err
		},
		at: func(ctx context.Context, member string, from source) (groupHoldings, error) {
			return h.holdings.RunAt(ctx, member, q.Group, holdingsQuestion{from, q.Query, q.Window})
		},
	}.run(ctx, replica, log)
}

// completeSince returns the time from which a log has every event, given where it starts.
func (h *History) completeSince(start event.Position) time.Time {
	now := time.Now().UnixMilli()
	since := cmp.Or(start.Time, now)
	if start.Count > 0 { // that event is not kept
		since = max(since+1, now-h.Store.Age().Milliseconds())
	}
	return time.UnixMilli(since).UTC()
}

func findHoldings(ctx context.Context, view *raftfsm.View, log *eventlog.Log, after uint64, q *holdingsQuestion) (cluster.Part[api.Holding], error) {
	// A lease shows its createdAt in whole seconds, and must be found at that time.
	grantedBy := q.Query.Until
	if !grantedBy.IsZero() && grantedBy.Nanosecond() == 0 {
		grantedBy = grantedBy.Add(time.Second - time.Millisecond)
	}
	found := firstHoldings{window: q.Window}
	for held := range view.Holdings(api.LeaseFilter{Node: q.Query.Node, ID: q.Query.ID, Port: q.Query.Port}, grantedBy) {
		found.add(held.Node, held.Serial, func() api.Holding { return held })
	}
	search := eventlog.Search{
		Filter:    api.EventFilter{Action: api.ActionEnded, Node: q.Query.Node, ID: q.Query.ID, Port: q.Query.Port, Since: q.Query.Since},
		GrantedBy: grantedBy, After: after, Through: view.Events().Count,
	}
	reached, err := log.Scan(ctx, search, func(_ uint64, raw event.Raw, e *event.Event) bool {
		found.add(e.Node, e.Serial, func() api.Holding {
			var own event.Event
			own.Read(event.Raw(strings.Clone(string(raw))))
			return own.Holding()
		})
		return true
	})
	if err == nil && reached < search.Through {
		err = errSearchTooLong
	}
	return found.part(), err
}

// firstHoldings keeps those that come first in a window, and one more, of any number that come in any order.
type firstHoldings struct {
	window cluster.Window
	items  []keyedHolding
	// beyond, if it is set, is a key that is too late to be among them.
	beyond string
}

type keyedHolding struct {
	key string
	api.Holding
}

func (f *firstHoldings) add(node string, serial uint64, holding func() api.Holding) {
	key := keyOf(node, serial)
	if key <= f.window.After || f.beyond != "" && key >= f.beyond {
		return
	}
	f.items = append(f.items, keyedHolding{key, holding()})
	if wanted := f.window.Size + 1; len(f.items) == 2*wanted {
		f.sort()
		f.items, f.beyond = f.items[:wanted], f.items[wanted].key
	}
}

func (f *firstHoldings) sort() {
	slices.SortFunc(f.items, func(a, b keyedHolding) int { return strings.Compare(a.key, b.key) })
}

// endBytes estimates the JSON that a holding has beyond its lease and the names of tokens.
const endBytes = 80

func (f *firstHoldings) part() cluster.Part[api.Holding] {
	f.sort()
	holdings := make([]api.Holding, len(f.items))
	for i, item := range f.items {
		holdings[i] = item.Holding
	}
	weigh := func(h *api.Holding) int { return lease.Bytes(&h.Lease) + endBytes + len(h.By) + len(h.EndedBy) }
	return cluster.NewPart(slices.Values(holdings), weigh, f.window, 0)
}
