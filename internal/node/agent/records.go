package agent

import (
	"context"
	"maps"
	"sync"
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

func (all *records) remove(name string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byServer, name)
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

// remember changes a server's record in memory, and wakes writeRecords.
func (s *server) remember(r record) {
	s.records.put(s.name, r)
	select {
	case s.unwritten <- struct{}{}:
	default:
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
