package peer

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// A connection opens with a greeting each way: magic, a length (2 bytes), and
// that much JSON. Later versions may add fields.
const magic = "portd/1\n"

// helloTimeout bounds a dial and its greetings. It is short, because requests
// wait on it before they try another member.
const helloTimeout = time.Second

// ErrOtherCluster is why a peer of another cluster is turned away.
var ErrOtherCluster = errors.New("it belongs to another cluster")

// hello is the dialler's greeting.
type hello struct {
	Cluster string `json:"cluster"`
	From    string `json:"from"`
	Address string `json:"address"` // of From
	// To is the id of the member that the dialler wants. An anonymous peer leaves it out, and
	// may then call only the methods made by [NewAnonymousMethod].
	To string `json:"to,omitzero"`
	// Raft is set on a connection for a group, and absent on one for calls.
	Raft *raftTarget `json:"raft,omitzero"`
}

type raftTarget struct {
	Group   int    `json:"group"`
	Replica string `json:"replica"`
}

// welcome is the listener's greeting.
type welcome struct {
	Refusal string `json:"refusal,omitzero"`
	Cluster string `json:"cluster,omitzero"`
	ID      string `json:"id,omitzero"`
	Address string `json:"address,omitzero"`
}

// dialMember opens a connection to a member, for calls unless target is set.
func (p *Port) dialMember(ctx context.Context, id string, target *raftTarget) (net.Conn, error) {
	address, ok := p.book.lookup(id)
	if !ok {
		return nil, fmt.Errorf("the address of member %s is not known", id)
	}
	return p.dial(ctx, address, hello{To: id, Raft: target})
}

// dial returns a connection that lasts no longer than ctx.
func (p *Port) dial(ctx context.Context, address string, h hello) (net.Conn, error) {
	h.Cluster, h.From, h.Address = *p.cluster.Load(), p.id, p.advertise
	dialer := net.Dialer{Deadline: time.Now().Add(helloTimeout)}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if h.Raft == nil {
		// The peer's keep-alives may still arrive while a call is stuck on its way there.
		setAckTimeout(conn, silenceLimit)
	} else {
		setAckTimeout(conn, ackTimeout)
	}
	conn = bind(ctx, p.secured(conn, tls.Client))

	var w welcome
	err = errors.Join(conn.SetDeadline(dialer.Deadline), writeGreeting(conn, h))
	if err == nil {
		err = readGreeting(conn, &w)
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("%w; if either member has a --cluster-cert, both need the same", err)
	}
	if w.Refusal == ErrOtherCluster.Error() {
		err = ErrOtherCluster
	} else if w.Refusal != "" {
		err = errors.New(w.Refusal)
	}
	err = errors.Join(err, conn.SetDeadline(time.Time{}))
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	if h.To == "" && h.Cluster != "" && w.Cluster == h.Cluster {
		p.book.hear(w.ID, w.Address)
	}
	return conn, nil
}

// admit exchanges greetings on an accepted connection, and passes it to Raft or to the call
// handlers. It calls release once the connection no longer counts as anonymous.
func (p *Port) admit(conn net.Conn, release func()) {
	defer release()
	var h hello
	if err := errors.Join(conn.SetDeadline(time.Now().Add(helloTimeout)), readGreeting(conn, &h)); err != nil {
		p.log.Debug("turned a peer away", "from", conn.RemoteAddr().String(), "reason", err)
		_ = conn.Close()
		return
	}
	w := welcome{Cluster: *p.cluster.Load(), ID: p.id, Address: p.advertise}
	stream, refusal := p.checkHello(h, w.Cluster)
	if refusal != "" {
		p.log.Debug("turned a peer away", "from", conn.RemoteAddr().String(), "reason", refusal)
		w = welcome{Refusal: refusal}
	} else if h.Cluster != "" {
		p.book.hear(h.From, h.Address)
	}

	err := errors.Join(writeGreeting(conn, w), conn.SetDeadline(time.Time{}))
	switch {
	case err != nil || refusal != "":
		_ = conn.Close()
	case h.To == "":
		ctx, cancel := context.WithTimeout(p.ctx, anonymousTimeout)
		defer cancel()
		p.answerCalls(bind(ctx, conn), true)
	case stream != nil:
		release()
		stream.deliver(conn)
	default:
		release()
		p.answerCalls(conn, false)
	}
}

// checkHello returns the Raft stream that a hello asks for, if any, or the reason to refuse it.
func (p *Port) checkHello(h hello, cluster string) (stream *raftStream, refusal string) {
	switch {
	case h.Cluster == "" && h.To == "" && h.Raft == nil:
		return nil, ""
	case cluster == "":
		return nil, "it has not joined a cluster yet"
	case h.Cluster != cluster:
		return nil, ErrOtherCluster.Error()
	case h.To != p.id && (h.To != "" || h.Raft != nil):
		return nil, "another member has that address now"
	case h.Raft == nil:
		return nil, ""
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	stream = p.streams[h.Raft.Group]
	if stream == nil || stream.replica != h.Raft.Replica {
		return nil, "it does not run that replica"
	}
	return stream, ""
}

func writeGreeting[G hello | welcome](conn net.Conn, greeting G) error {
	body, err := json.Marshal(greeting)
	if err != nil {
		return err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint16([]byte(magic), uint16(len(body))), body...))
	return err
}

// readGreeting reads no byte past the greeting, because the rest belongs to Raft or to the call
// handlers.
func readGreeting[G hello | welcome](conn net.Conn, greeting *G) error {
	head := make([]byte, len(magic)+2)
	if _, err := io.ReadFull(conn, head); err != nil {
		return fmt.Errorf("no greeting from a portd peer port: %w", err)
	}
	if string(head[:len(magic)]) != magic {
		return errors.New("it is not a portd peer port; by default that is the API's port plus 1")
	}
	body := make([]byte, binary.BigEndian.Uint16(head[len(magic):]))
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return json.Unmarshal(body, greeting)
}
