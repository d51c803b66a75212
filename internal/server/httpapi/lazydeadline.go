package httpapi

import (
	"sync"
	"time"
)

// deadlineSlack is how much sooner than it was asked to a read or a write may time out.
const deadlineSlack = time.Second

// lazyDeadline is a socket's read or write deadline. fasthttp moves those three times a request,
// and each move resets a timer of the runtime. So a deadline takes effect only once a read or
// a write needs it, and not at all if the one in force is nearly the same.
type lazyDeadline struct {
	mu              sync.Mutex
	wanted, inForce time.Time
}

func (d *lazyDeadline) set(wanted time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = wanted
}

// enforce passes the deadline to the socket's own setter, if it has moved.
func (d *lazyDeadline) enforce(set func(time.Time) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if later := d.wanted.Sub(d.inForce); 0 <= later && later < deadlineSlack {
		return nil
	}
	d.inForce = d.wanted
	return set(d.wanted)
}

// SetReadDeadline does not affect a read that has begun. For that, see [socket.setReadDeadlineNow].
func (s *socket) SetReadDeadline(t time.Time) error {
	s.readBy.set(t)
	return nil
}

// SetWriteDeadline does not affect a write that has begun.
func (s *socket) SetWriteDeadline(t time.Time) error {
	s.writeBy.set(t)
	return nil
}

func (s *socket) SetDeadline(t time.Time) error {
	s.readBy.set(t)
	s.writeBy.set(t)
	return nil
}

// setReadDeadlineNow is for reads that bypass [socket.Read].
func (s *socket) setReadDeadlineNow(t time.Time) error {
	s.readBy.set(t)
	return s.readBy.enforce(s.TCPConn.SetReadDeadline)
}
