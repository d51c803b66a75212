package peer

import (
	"container/list"
	"net"
	"sync"
	"time"
)

const (
	// maxAnonymous bounds the connections that have not identified as a member. A member does
	// so within a few round trips, so few members' connections count at once.
	maxAnonymous = 128
	// anonymousTimeout bounds the connection of a process that is not a member. It carries one
	// call, which takes a few seconds at most.
	anonymousTimeout = 15 * time.Second
)

// anonymousConns holds the accepted connections that have not identified as a member, oldest first.
type anonymousConns struct {
	mu    sync.Mutex
	conns list.List
}

// add counts a connection until remove is called. Past the limit it closes the
// oldest, so that connections which say nothing cannot keep members out.
func (s *anonymousConns) add(conn net.Conn) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns.Len() >= maxAnonymous {
		_ = s.conns.Remove(s.conns.Front()).(net.Conn).Close()
	}
	entry := s.conns.PushBack(conn)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conns.Remove(entry)
	}
}
