package agent

import (
	"context"
	"maps"
	"reflect"
	"sync"

	"github.com/portd/portd/internal/wakeup"
)

// records holds the records of the running servers in memory. They are newer than the state
// directory while that cannot be written, or after it has been removed.
type records struct {
	mu       sync.Mutex
	byServer map[string]record
}

func (all *records) put(name string, r record) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byServer == nil {
		all.byServer = map[string]record{}
	}
	all.byServer[name] = r
}

func (all *records) remove(name string) (last record) {
	all.mu.Lock()
	defer all.mu.Unlock()
	last = all.byServer[name]
	delete(all.byServer, name)
	return last
}

// edit reports whether it has changed the record.
func (all *records) edit(name string, change func(*record)) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	before := all.byServer[name]
	after := before
	change(&after)
	all.byServer[name] = after
	return !reflect.DeepEqual(before, after)
}

func (all *records) empty() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.byServer) == 0
}

func (all *records) get(name string) (_ record, found bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	r, found := all.byServer[name]
	return r, found
}

func (all *records) has(name string) bool {
	_, found := all.get(name)
	return found
}

// overlay puts the records over those that were read from disk.
func (all *records) overlay(stored map[string]record) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.Copy(stored, all.byServer)
	maps.DeleteFunc(stored, func(_ string, r record) bool { return r.Lease.ID == "" })
}

// remember changes a running server's record in memory, and wakes writeRecords.
func (s *server) remember(change func(*record)) {
	if s.records.edit(s.name, change) {
		wakeup.Send(s.unwritten)
	}
}

// writeRecords writes the server's record after each change, and retries a write that fails.
func (s *server) writeRecords(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.unwritten:
		}
		var latest record
		err := s.retry(ctx, "record a server's state", func() error {
			latest, _ = s.records.get(s.name)
			return s.state.store(s.name, latest)
		})
		if err == nil && latest.State.Serving() {
			s.log.Info("the server is " + string(latest.State))
		}
	}
}
