package agent

import "sync"

// latest holds a value that one goroutine sets and others follow. They may miss all but the last.
type latest[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// get also returns a channel that is closed at the next set.
func (l *latest[T]) get() (T, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.value, l.changed
}

func (l *latest[T]) now() T {
	value, _ := l.get()
	return value
}

func (l *latest[T]) set(value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed != nil {
		close(l.changed)
	}
	l.value, l.changed = value, nil
}
