package faults

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// route is a connection's two members, by index.
type route struct{ dialler, listener int }

// damage is what a cut does to a connection.
type damage int

const (
	intact damage = iota
	// reset ends it, and refuses new ones.
	reset
	// blackHole holds its bytes until the cut heals, as retransmission would. So
	// a request can arrive long after its sender gave up.
	blackHole
	// answersLost is a black hole for the listener's bytes alone: it acts on
	// requests, and the dialler never learns so.
	answersLost
)

// cut says how each route is damaged.
type cut func(route) damage

func noCut(route) damage { return intact }

// network is a TCP proxy before each member's peer port.
type network struct {
	t *testing.T
	// proxies are the addresses that the members must advertise.
	proxies []string

	mu      sync.Mutex
	changed sync.Cond
	cut     cut
	hits    int // how often the cut has stopped something
	open    map[*link]struct{}
}

// link is one connection through a proxy.
type link struct {
	route
	toDialler, toListener net.Conn
}

func newNetwork(t *testing.T, peerPorts []string) *network {
	n := &network{t: t, cut: noCut, open: map[*link]struct{}{}}
	n.changed.L = &n.mu
	var listeners []net.Listener
	for range peerPorts {
		listener := portdtest.Must(net.Listen("tcp", portdtest.Loopback(0)))(t)
		listeners, n.proxies = append(listeners, listener), append(n.proxies, listener.Addr().String())
	}

	var running sync.WaitGroup
	for member, listener := range listeners {
		running.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				running.Go(func() { n.relay(conn, member, peerPorts[member]) })
			}
		})
	}
	// Members start later, so they are dead by now, and their connections end.
	t.Cleanup(func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
		n.impose(noCut)
		running.Wait()
	})
	return n
}

// impose replaces the cut.
func (n *network) impose(c cut) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut, n.hits = c, 0
	for l := range n.open {
		if c(l.route) == reset {
			n.hits++
			abort(l.toDialler)
			abort(l.toListener)
		}
	}
	n.changed.Broadcast()
}

// cutHasHit reports whether the cut has made any difference yet.
func (n *network) cutHasHit() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.hits > 0
}

func (n *network) relay(toDialler net.Conn, listener int, peerPort string) {
	defer abort(toDialler)
	greeting, err := readGreeting(toDialler)
	if err != nil {
		return // the dialler gave up, or died
	}
	dialler, err := n.senderOf(greeting)
	if err != nil {
		n.t.Error(err)
		return
	}
	r := route{dialler, listener}
	if !n.awaitPassage(r, false) {
		return
	}
	toListener, err := net.Dial("tcp", peerPort)
	if err != nil {
		return // the member is down
	}
	defer abort(toListener)
	if _, err := toListener.Write(greeting); err != nil {
		return
	}

	l := &link{r, toDialler, toListener}
	defer n.track(l)()
	var pumps sync.WaitGroup
	pumps.Go(func() { n.pump(r, toListener, toDialler, false) })
	pumps.Go(func() { n.pump(r, toDialler, toListener, true) })
	pumps.Wait()
}

func (n *network) track(l *link) (forget func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open[l] = struct{}{}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.open, l)
	}
}

// pump copies one way. A black hole holds back the end of the stream too.
func (n *network) pump(r route, to, from net.Conn, answers bool) {
	defer to.Close()
	buffer := make([]byte, 16<<10)
	for {
		count, readErr := from.Read(buffer)
		if !n.awaitPassage(r, answers) {
			return
		}
		if _, err := to.Write(buffer[:count]); err != nil || readErr != nil {
			return
		}
	}
}

// awaitPassage waits while a route's bytes are held, and returns false if it is reset.
func (n *network) awaitPassage(r route, answers bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		d := n.cut(r)
		if d == intact || d == answersLost && !answers {
			return true
		}
		n.hits++
		if d == reset {
			return false
		}
		n.changed.Wait()
	}
}

// abort closes with a TCP reset.
func abort(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

// A peer connection opens with magic, a length of two bytes, and that much JSON.
const greetingHead = len("portd/1\n") + 2

func readGreeting(conn net.Conn) ([]byte, error) {
	head := make([]byte, greetingHead)
	if _, err := io.ReadFull(conn, head); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint16(head[greetingHead-2:]))
	_, err := io.ReadFull(conn, body)
	return slices.Concat(head, body), err
}

func (n *network) senderOf(greeting []byte) (member int, err error) {
	var hello struct{ Address string }
	err = json.Unmarshal(greeting[greetingHead:], &hello)
	if member = slices.Index(n.proxies, hello.Address); err != nil || member < 0 {
		return 0, fmt.Errorf("the proxy cannot tell who sent the greeting %q", greeting)
	}
	return member, nil
}
