package peer

import (
	"context"
	"crypto/rand"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// raftTimeout bounds one Raft message; a snapshot gets more by its size.
	raftTimeout = 5 * time.Second
	// raftIdleConns covers replication, heartbeats and reads to one peer.
	raftIdleConns = 4
)

// NewReplicaID returns an id for a new, empty replica on a member. A member
// that drops a replica and later gets it back must not do so under the same id:
// it has forgotten its votes, and the entries that it acknowledged.
func NewReplicaID(member string) string { return member + "/" + rand.Text()[:8] }

// MemberOf returns the member that runs a replica. The replicas that were created at bootstrap
// have their member's own id.
func MemberOf[ID ~string](replica ID) string {
	member, _, _ := strings.Cut(string(replica), "/")
	return member
}

// RaftTransport returns the transport of this member's replica of a group, in
// which a replica's address is its id. Closing it leaves the port open.
func (p *Port) RaftTransport(group int, replica string) *raft.NetworkTransport {
	stream := &raftStream{port: p, group: group, replica: replica, accepted: make(chan net.Conn)}
	stream.ctx, stream.close = context.WithCancel(p.ctx)
	p.mu.Lock()
	p.streams[group] = stream
	p.mu.Unlock()
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  stream,
		MaxPool: raftIdleConns,
		Timeout: raftTimeout,
		Logger:  hclog.NewNullLogger(), // Raft reports what fails
	})
}

// raftStream is one group's share of the port.
type raftStream struct {
	port     *Port
	group    int
	replica  string
	accepted chan net.Conn

	// ctx ends when the stream closes, and its connections with it: Raft's
	// transport would leave them open.
	ctx   context.Context
	close context.CancelFunc
}

func (s *raftStream) deliver(conn net.Conn) {
	select {
	case s.accepted <- newRequestConn(bind(s.ctx, conn)):
	case <-s.ctx.Done():
	}
}

func (s *raftStream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *raftStream) Dial(replica raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return s.port.dialMember(s.ctx, MemberOf(replica), &raftTarget{Group: s.group, Replica: string(replica)})
}

func (s *raftStream) Addr() net.Addr { return replicaAddr(s.replica) }

func (s *raftStream) Close() error {
	s.close()
	s.port.mu.Lock()
	defer s.port.mu.Unlock()
	if s.port.streams[s.group] == s {
		delete(s.port.streams, s.group)
	}
	return nil
}

type replicaAddr string

func (replicaAddr) Network() string  { return "portd" }
func (a replicaAddr) String() string { return string(a) }
