package peer

import (
	"container/list"
	"net"
	"sync"
	"time"
)

const (
	// maxStrangers bounds the connections that have not greeted as a member. A
	// member's greeting takes a few round trips, so few are ever at that stage.
	maxStrangers = 128
	// strangerTimeout bounds the connection of a process that is no member. It
	// carries one call, which takes a few seconds at most.
	strangerTimeout = 15 * time.Second
)

// strangers holds the accepted connections that have not greeted as a member,
// oldest first.
type strangers struct {
	mu    sync.Mutex
	conns list.List
}

// add counts a connection until remove is called. Past the limit it closes the
// oldest, so that connections which say nothing cannot keep members out.
func (s *strangers) add(conn net.Conn) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns.Len() >= maxStrangers {
		_ = s.conns.Remove(s.conns.Front()).(net.Conn).Close()
	}
	entry := s.conns.PushBack(conn)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conns.Remove(entry)
	}
}
