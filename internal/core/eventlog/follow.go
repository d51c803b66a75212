package eventlog

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm/event"
)

// A follower asks again and again with one filter. To search all new events for each would cost followers times events.
// So the log keeps a subscription for each such filter, and passes each event once to those that have one of its keys.

const (
	// subscriptionLife is how long a subscription outlasts its last use.
	subscriptionLife = 15 * time.Second
	// A subscription keeps its matches in two generations. One ends after generationTime, or once it
	// has its share of generationBytes, or maxGeneration. A follower that is further behind searches the log.
	generationTime  = 3 * time.Second
	generationBytes = 32 << 20
	maxGeneration   = 256 << 10
)

type followers struct {
	log *Log
	// appended is signalled when there are new events, if any is set.
	appended chan struct{}
	any      atomic.Bool

	// mu is taken before the log's lock.
	mu       sync.Mutex
	byFilter map[string]*subscription
	byKey    map[key][]*subscription
	// through is the last event that has been passed on.
	through uint64
	keys    []key
}

type subscription struct {
	filter api.EventFilter
	need   need
	// It has every match after from. last is the newest, or else from.
	from, last   uint64
	older, newer generation
	// matched is closed at the next match. It is nil while nobody waits.
	matched chan struct{}
	waiters int
	usedAt  time.Time
}

// generation is only ever appended to, so a copy of it can be read without a lock.
type generation struct {
	numbers []uint64
	events  []byte
	began   int64
}

func (f *followers) noteEvents() {
	if f.any.Load() {
		wakeup.Send(f.appended)
	}
}

func (f *followers) run() {
	for {
		select {
		case <-f.appended:
			f.mu.Lock()
			f.catchUp()
			f.mu.Unlock()
		case <-f.log.closing:
			return
		}
	}
}

// catchUp passes on all events so far. The caller holds f.mu.
func (f *followers) catchUp() {
	head := f.log.Head().Count
	if len(f.byFilter) == 0 || f.through == head {
		f.through = head
		return
	}
	limit := min(generationBytes/int(max(f.log.store.followers.Load(), 1)), maxGeneration)
	_, err := f.log.Scan(context.Background(), Search{After: f.through, Through: head}, func(number uint64, raw event.Raw, e *event.Event) bool {
		f.keys = appendKeys(f.keys[:0], e)
		for _, k := range f.keys {
			for _, s := range f.byKey[k] {
				if s.last != number && e.Matches(&s.filter) {
					s.add(number, raw, e.Time, limit)
				}
			}
		}
		return true
	})
	f.through = head
	if err != nil { // the followers search for themselves, and learn what is wrong
		for _, s := range f.byFilter {
			s.from, s.last, s.older, s.newer = head, head, generation{}, generation{}
			s.wake()
		}
	}
}

func (s *subscription) add(number uint64, raw event.Raw, at int64, limit int) {
	if len(s.newer.events) >= limit || at-s.newer.began >= generationTime.Milliseconds() {
		if n := len(s.older.numbers); n > 0 {
			s.from = s.older.numbers[n-1]
		}
		s.older, s.newer = s.newer, generation{began: at}
	}
	s.newer.numbers, s.newer.events, s.last = append(s.newer.numbers, number), raw.AppendTo(s.newer.events), number
	s.wake()
}

func (s *subscription) wake() {
	if s.matched != nil {
		close(s.matched)
		s.matched = nil
	}
}

// subscribe returns the subscription of a filter, with all events so far. The caller holds f.mu.
func (f *followers) subscribe(filter *api.EventFilter) *subscription {
	f.any.Store(true)
	f.catchUp()
	name, _ := json.Marshal(filter) // it has only strings, numbers and times that were parsed
	s := f.byFilter[string(name)]
	if s == nil {
		if f.byFilter == nil {
			f.byFilter, f.byKey = map[string]*subscription{}, map[key][]*subscription{}
		}
		s = &subscription{filter: *filter, need: needsOf(filter)[0], from: f.through, last: f.through}
		f.byFilter[string(name)] = s
		for _, k := range slices.Compact(slices.Clone(s.need[:])) {
			f.byKey[k] = append(f.byKey[k], s)
		}
		f.log.store.followers.Add(1)
	}
	s.usedAt = time.Now()
	return s
}

// dropIdle ends the subscriptions that nobody has used for a while.
func (f *followers) dropIdle(now time.Time) {
	f.dropIf(func(s *subscription) bool { return s.waiters == 0 && now.Sub(s.usedAt) >= subscriptionLife })
}

func (f *followers) dropIf(isOver func(*subscription) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, s := range f.byFilter {
		if !isOver(s) {
			continue
		}
		delete(f.byFilter, name)
		for _, k := range s.need {
			f.byKey[k] = slices.DeleteFunc(f.byKey[k], func(other *subscription) bool { return other == s })
			if len(f.byKey[k]) == 0 {
				delete(f.byKey, k)
			}
		}
		f.log.store.followers.Add(-1)
	}
	f.any.Store(len(f.byFilter) > 0)
}

// Follow is [Log.Scan] up to the head, for a caller that will soon ask again with the same filter. From then on it
// costs only what the filter matches. It also returns the head.
func (l *Log) Follow(ctx context.Context, filter api.EventFilter, after uint64, visit func(number uint64, raw event.Raw) bool) (reached, head uint64, _ error) {
	l.followers.mu.Lock()
	s := *l.followers.subscribe(&filter)
	head = l.followers.through
	l.followers.mu.Unlock()

	if after < s.from {
		goOn := true
		reached, err := l.Scan(ctx, Search{Filter: filter, After: after, Through: s.from}, func(number uint64, raw event.Raw, _ *event.Event) bool {
			goOn = visit(number, raw)
			return goOn
		})
		if reached < s.from || !goOn {
			return reached, head, err
		}
	}
	for _, g := range []generation{s.older, s.newer} {
		numbers := g.numbers
		if len(numbers) == 0 || numbers[len(numbers)-1] <= after {
			continue
		}
		for raw := range event.Run(g.events).All() {
			if numbers[0] > after && !visit(numbers[0], raw) {
				return numbers[0], head, nil
			}
			numbers = numbers[1:]
		}
	}
	return max(head, after), head, nil
}

// HasMatchesAfter reports whether [Log.Follow] has all matches after an event at hand, whatever the log has dropped.
func (l *Log) HasMatchesAfter(filter api.EventFilter, after uint64) bool {
	l.followers.mu.Lock()
	defer l.followers.mu.Unlock()
	return after >= l.followers.subscribe(&filter).from
}

// Await returns true once an event after the given one may match a filter, or false when ctx ends.
func (l *Log) Await(ctx context.Context, filter api.EventFilter, after uint64) bool {
	f := &l.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.subscribe(&filter)
	s.waiters++
	for s.last <= after && ctx.Err() == nil {
		if s.matched == nil {
			s.matched = make(chan struct{})
		}
		matched := s.matched
		f.mu.Unlock()
		select {
		case <-matched:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	s.waiters--
	s.usedAt = time.Now()
	return s.last > after
}
