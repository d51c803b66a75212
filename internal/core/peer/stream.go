package peer

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	claimMethod = "stream.claim"
	readMethod  = "stream.read"

	// streamChunk is what one call fetches. It is below keptBuffer, so that the connection
	// reuses its buffer.
	streamChunk = 192 << 10
	// claimTimeout ends an offer whose answer never reached the member that asked for it.
	claimTimeout = 10 * time.Second
	// streamTimeout ends a stream whose reader keeps its connection, but is frozen or crawls.
	streamTimeout = time.Hour
)

// Streams passes data that is too large for memory from one member to another. One member makes
// an [Offer], and returns that from a call. The caller opens it.
//
// The reader fetches a chunk at a time, by calls on a connection of its own. So it may pause for
// as long as it likes, which a sender that pushed could not tell from a broken link. The stream
// ends when that connection does.
type Streams struct {
	port    *Port
	sources sync.Map // of *source, by the id of its offer
}

// Offer names a stream that can be opened once.
type Offer struct {
	Member string `json:"member"`
	ID     string `json:"id"`
}

// NewStreams registers the calls of streams on a port.
func NewStreams(p *Port) *Streams {
	s := &Streams{port: p}
	p.Handle(claimMethod, s.answerClaim)
	p.Handle(readMethod, s.answerRead)
	return s
}

// source is the offering member's end of a stream.
type source struct {
	*io.PipeReader
	// expiry closes the pipe and forgets the source.
	expiry *time.Timer
	// chunk is reused, as the reader asks for the next only once it has the last.
	chunk []byte
}

func (s *source) Close() error {
	s.expiry.Reset(0)
	return nil
}

// Offer runs write at the pace of the stream's reader. Its writes fail once the reader has left,
// or if none comes.
func (s *Streams) Offer(write func(io.Writer) error) Offer {
	id := rand.Text()
	r, w := io.Pipe()
	go func() { w.CloseWithError(write(w)) }()
	s.sources.Store(id, &source{PipeReader: r, expiry: time.AfterFunc(claimTimeout, func() {
		s.sources.Delete(id)
		_ = r.Close() // cannot fail
	})})
	return Offer{Member: s.port.id, ID: id}
}

// Open returns the data of an offer of any member, this one included. ctx bounds only the
// opening. A stream that has failed or expired may just end early, so its reader must know its
// length.
func (s *Streams) Open(ctx context.Context, offer Offer) (io.ReadCloser, error) {
	if offer.Member == s.port.id {
		if src := s.claim(offer.ID); src != nil {
			return src, nil
		}
		return nil, errOfferExpired
	}
	dial := func(ctx context.Context) (net.Conn, error) { return s.port.dialMember(ctx, offer.Member, nil) }
	stream := &remoteStream{ctx: s.port.ctx, link: startLink(s.port.ctx, dial, func() {}), id: []byte(offer.ID)}
	claimed, err := stream.link.call(ctx, claimMethod, stream.id)
	if err == nil && len(claimed) == 0 {
		err = errOfferExpired
	}
	if err != nil {
		stream.link.hangUp()
		return nil, err
	}
	return stream, nil
}

var errOfferExpired = fmt.Errorf("the stream was not opened within %v", claimTimeout)

func (s *Streams) find(id string) *source {
	found, _ := s.sources.Load(id)
	src, _ := found.(*source)
	return src
}

// claim returns nil if the offer has expired.
func (s *Streams) claim(id string) *source {
	src := s.find(id)
	if src == nil || !src.expiry.Reset(streamTimeout) {
		return nil
	}
	return src
}

// answerClaim echoes the id if it has the stream. Its context is that of the connection.
func (s *Streams) answerClaim(connection context.Context, id []byte) []byte {
	src := s.claim(string(id))
	if src == nil {
		return nil
	}
	context.AfterFunc(connection, func() { _ = src.Close() })
	return id
}

// answerRead returns the next chunk, which is empty at the end.
func (s *Streams) answerRead(_ context.Context, id []byte) []byte {
	src := s.find(string(id))
	if src == nil {
		return nil
	}
	if src.chunk == nil {
		src.chunk = make([]byte, streamChunk)
	}
	n, _ := io.ReadFull(src, src.chunk) // the reader notices an early end
	return src.chunk[:n]
}

// remoteStream is the reading end of another member's stream.
type remoteStream struct {
	ctx    context.Context
	link   *link
	id     []byte
	unread []byte
}

func (r *remoteStream) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if r.unread, err = r.link.call(r.ctx, readMethod, r.id); err != nil {
			return 0, err
		}
		if len(r.unread) == 0 {
			return 0, io.EOF
		}
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *remoteStream) Close() error {
	r.link.hangUp()
	r.unread = nil
	return nil
}
