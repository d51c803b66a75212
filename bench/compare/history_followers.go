package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/internal/cli/bench/load"
)

// A tally has the sum of the ports of a node's events in its lowest sumBits, and their number above those.
type tally struct{ atomic.Uint64 }

const sumBits = 40

func (t *tally) add(port uint16) { t.Add(1<<sumBits + uint64(port)) }

// followers are one for each node of the load, each with a connection of its own.
// They share the cores with the member, and so scan answers for what they check without decoding them.
type followers struct {
	// answered are the load's ops, and seen their events.
	answered, seen [load.DefaultNodes]tally
	// ctx ends with the first failure.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

func startFollowers(ctx context.Context, addr string) (*followers, error) {
	all := new(followers)
	all.ctx, all.cancel = context.WithCancelCause(ctx)
	for node := range load.Node(len(all.seen)) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			all.stop()
			return nil, err
		}
		context.AfterFunc(all.ctx, func() { _ = conn.Close() }) // which ends its follower
		all.running.Go(func() { all.cancel(fmt.Errorf("the follower of %s: %w", node, all.follow(conn, node))) })
	}
	return all, nil
}

func (all *followers) stop() {
	all.cancel(nil)
	all.running.Wait()
}

// follow starts at the oldest event, and returns only with an error.
func (all *followers) follow(conn net.Conn, node load.Node) error {
	reader := bufio.NewReader(conn)
	var response fasthttp.Response
	for after := ""; ; {
		if _, err := fmt.Fprintf(conn, "GET /v1/events?node=%s&wait=30s%s HTTP/1.1\r\nHost: %s\r\n\r\n", node, after, conn.RemoteAddr()); err != nil {
			return err
		}
		if err := response.Read(reader); err != nil {
			return err
		}
		rest := all.seen[node].addPorts(response.Body())
		_, next, hasNext := bytes.Cut(rest, []byte(`"next":"`))
		if response.StatusCode() != fasthttp.StatusOK || !hasNext {
			return fmt.Errorf("status %d: %.300s", response.StatusCode(), response.Body())
		}
		next, _, _ = bytes.Cut(next, []byte(`"`))
		after = "&after=" + string(next)
	}
}

// addPorts adds the events of a page, whose leases have one port each. It returns what follows the last.
func (t *tally) addPorts(page []byte) (rest []byte) {
	for {
		_, rest, found := bytes.Cut(page, []byte(`hostPort":`))
		if !found {
			return page
		}
		port, _ := strconv.Atoi(string(rest[:max(bytes.IndexAny(rest, ",}"), 0)])) // a wrong port shows in the sum
		t.add(uint16(port))
		page = rest
	}
}

// awaitCaughtUp returns how long it took until each follower had just the events of its node's ops.
func (all *followers) awaitCaughtUp(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	for node := range load.Node(len(all.seen)) {
		for seen, answered := &all.seen[node], all.answered[node].Load(); seen.Load() != answered; {
			if got := seen.Load(); got > answered || time.Since(began) > runGrace {
				return 0, fmt.Errorf("the follower of %s has %d events, which are not those of its %d ops", node, got>>sumBits, answered>>sumBits)
			}
			if err := cmp.Or(pause(ctx, probeInterval), context.Cause(all.ctx)); err != nil {
				return 0, err
			}
		}
	}
	return time.Since(began), context.Cause(all.ctx)
}

// dialLoad returns a connection for the load, whose ops the followers must see.
func (all *followers) dialLoad(ctx context.Context, addr string, t tuning) (load.Conn, error) {
	conn, err := dialHTTP(ctx, addr, t)
	return talliedConn{conn, all}, err
}

// A talliedConn counts failed ops too, as those end the run.
type talliedConn struct {
	load.Conn
	*followers
}

func (c talliedConn) Allocate(node load.Node, id uint64) (uint16, error) {
	port, err := c.Conn.Allocate(node, id)
	c.answered[node].add(port)
	return port, err
}

func (c talliedConn) Free(lease load.Lease) error {
	c.answered[lease.Node].add(lease.Port)
	return c.Conn.Free(lease)
}
