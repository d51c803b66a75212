// Package latest shares a value that one goroutine sets and others follow. It runs on a user's machine.
package latest

import "sync"

// Value holds the value. Its followers may miss all but the last. The zero Value is ready for use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Get also returns a channel that is closed at the next Set.
func (l *Value[T]) Get() (T, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.value, l.changed
}

// Now returns just the value.
func (l *Value[T]) Now() T {
	value, _ := l.Get()
	return value
}

// Set replaces the value, and wakes its followers.
func (l *Value[T]) Set(value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed != nil {
		close(l.changed)
	}
	l.value, l.changed = value, nil
}
