package httpapi

import (
	"container/list"
	"sync"
	"time"
)

// tokenGrace is how long a new connection has to show a token before it may be closed to make room.
const tokenGrace = time.Second

// anonymous tracks the connections that have shown no valid token. When the member is at its
// limit of connections, they are closed to make room. It is empty on a member without tokens.
type anonymous struct {
	mu sync.Mutex
	// Both lists hold *socket, oldest first. Those in answered have had an answer without a token.
	unanswered, answered list.List
}

// anonymousEntry is where a socket is listed. The mutex of [anonymous] guards it.
type anonymousEntry struct {
	list    *list.List // or nil
	element *list.Element
	since   time.Time
}

func (a *anonymous) add(s *socket) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.entry = anonymousEntry{&a.unanswered, a.unanswered.PushBack(s), time.Now()}
}

// noteAnswer records that a connection was answered without a token, which ends its tokenGrace.
func (a *anonymous) noteAnswer(s *socket) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.entry.list == &a.unanswered {
		s.entry.unlist()
		s.entry.list, s.entry.element = &a.answered, a.answered.PushBack(s)
	}
}

func (a *anonymous) remove(s *socket) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.entry.unlist()
}

func (e *anonymousEntry) unlist() {
	if e.list != nil {
		e.list.Remove(e.element)
		e.list, e.element = nil, nil
	}
}

// closeOne closes the connection that is least likely to have a token, if there is one.
func (a *anonymous) closeOne() {
	if s := a.takeOldest(); s != nil {
		_ = s.TCPConn.Close() // the goroutine that serves it fails, and gives back its slot
	}
}

func (a *anonymous) takeOldest() *socket {
	a.mu.Lock()
	defer a.mu.Unlock()
	var oldest *socket
	if first := a.answered.Front(); first != nil {
		oldest = first.Value.(*socket)
	} else if first := a.unanswered.Front(); first != nil && time.Since(first.Value.(*socket).entry.since) > tokenGrace {
		oldest = first.Value.(*socket)
	} else {
		return nil
	}
	oldest.entry.unlist()
	return oldest
}
