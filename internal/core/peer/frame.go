package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"time"
)

// A frame is the length of its body (4 bytes), the number of its call (8), the
// length of its tag (1), the tag, and the body. A request's tag is its method.
const frameHeader = 4 + 8 + 1

// tagCancel, in place of a method, says that the caller has stopped waiting.
const tagCancel = "cancel"

// The tags of the frames that come back.
const (
	tagAnswer    = ""
	tagRefused   = "refused" // the call was not run
	tagKeepAlive = "alive"
	tagGoodbye   = "bye" // make no more calls here, and hang up after the last answer
)

const (
	// maxBody fits the state of a shard of some ten million leases.
	maxBody          = 1 << 30
	maxAnonymousBody = 1 << 20
	// maxBacklog bounds what may wait for a peer that does not read.
	maxBacklog = 32 << 20
	// writeTimeout gives up on a peer that does not read. It is long enough for the largest frame.
	writeTimeout = 2 * time.Minute
	// keptBuffer is the most memory that an idle connection holds on to.
	keptBuffer = 256 << 10
)

var errBacklog = errors.New("too much is waiting to be sent")

type frame struct {
	call uint64
	tag  string
	body []byte
}

func readFrame(r *bufio.Reader, limit uint32) (frame, error) {
	header, err := r.Peek(frameHeader)
	if err != nil {
		return frame{}, err
	}
	size, call, tagSize := binary.BigEndian.Uint32(header), binary.BigEndian.Uint64(header[4:]), int(header[12])
	if size > limit {
		return frame{}, errors.New("a frame is too large")
	}
	_, _ = r.Discard(frameHeader) // cannot fail: the bytes are buffered
	rest := make([]byte, tagSize+int(size))
	if _, err := io.ReadFull(r, rest); err != nil {
		return frame{}, err
	}
	return frame{call: call, tag: string(rest[:tagSize]), body: rest[tagSize:]}, nil
}

// outbox queues frames for a connection. Each write sends all the frames that were queued
// during the previous write.
type outbox struct {
	mu              sync.Mutex
	filled, drained sync.Cond
	backlog         []byte
	closed          bool
	// queued counts the frames put in, and written those passed to the socket. The others have
	// certainly not reached the peer.
	queued, written uint64
}

func startOutbox(conn net.Conn) *outbox {
	o := new(outbox)
	o.filled.L, o.drained.L = &o.mu, &o.mu
	go o.writeLoop(conn)
	return o
}

// put queues a frame, and returns its place in the order of sending.
func (o *outbox) put(f frame) (place uint64, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.putLocked(f)
}

// putBlocking is like put, but waits for room. It is for answers: a caller could learn that one
// was dropped only if the connection closed, which would fail all its other calls.
func (o *outbox) putBlocking(f frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) > maxBacklog {
		o.drained.Wait()
	}
	_, _ = o.putLocked(f) // it fails only once the connection has
}

func (o *outbox) putLocked(f frame) (place uint64, err error) {
	switch {
	case o.closed:
		return 0, net.ErrClosed
	case len(o.backlog) > maxBacklog:
		return 0, errBacklog
	}
	o.backlog = binary.BigEndian.AppendUint32(o.backlog, uint32(len(f.body)))
	o.backlog = binary.BigEndian.AppendUint64(o.backlog, f.call)
	o.backlog = append(append(append(o.backlog, byte(len(f.tag))), f.tag...), f.body...)
	o.queued++
	o.filled.Signal()
	return o.queued, nil
}

func (o *outbox) writeLoop(conn net.Conn) {
	defer o.close()
	defer conn.Close()
	var sending []byte
	for o.wait() {
		runtime.Gosched() // let the goroutines that are ready add their frames
		sending = o.swap(sending)
		if len(sending) == 0 {
			continue
		}
		if conn.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil {
			return
		}
		if _, err := conn.Write(sending); err != nil {
			return
		}
		if cap(sending) > keptBuffer {
			sending = nil
		}
	}
}

func (o *outbox) wait() (open bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) == 0 && !o.closed {
		o.filled.Wait()
	}
	return !o.closed
}

func (o *outbox) swap(spare []byte) (backlog []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil
	}
	backlog, o.backlog, o.written = o.backlog, spare[:0], o.queued
	o.drained.Broadcast()
	return backlog
}

// close drops the backlog, and returns how many frames may have been sent.
func (o *outbox) close() (written uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed, o.backlog = true, nil
	o.filled.Signal()
	o.drained.Broadcast()
	return o.written
}
