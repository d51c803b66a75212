package main

import (
	"bufio"
	"bytes"
	"context"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"

	"github.com/portd/portd/internal/cli/bench/load"
)

var (
	//go:embed allocate.lua
	allocateScript string
	//go:embed free.lua
	freeScript string
)

// errNotInstalled makes the comparison go on without a peer.
var errNotInstalled = errors.New("not installed")

// startRedis starts a Redis that syncs every write before it answers.
func startRedis(ctx context.Context, l *lab) (deployment, error) {
	binary, err := exec.LookPath("redis-server")
	if err != nil {
		return deployment{}, fmt.Errorf("%w: %w", errNotInstalled, err)
	}
	banner, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return deployment{}, fmt.Errorf("%s --version: %w", binary, err)
	}
	version, _, _ := strings.Cut(strings.TrimSpace(string(banner)), " sha=")
	dir, err := l.dataDir()
	if err != nil {
		return deployment{}, err
	}
	port, err := freePorts(1)
	if err != nil {
		return deployment{}, err
	}
	p, err := l.launch("redis", binary, "--bind", loopback, "--port", strconv.Itoa(port), "--dir", dir,
		"--appendonly", "yes", "--appendfsync", "always", "--save", "")
	if err != nil {
		return deployment{}, err
	}
	addr := loopbackAddr(port)
	err = p.await(ctx, func(ctx context.Context) error {
		conn, err := dialRedis(ctx, addr, tuning{})
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return deployment{version: version, locate: fixedAddrs(addr), dial: dialRedis}, err
}

// A redisConn runs one script an op. Like the HTTP client, it writes the wire
// protocol itself and allocates nothing.
type redisConn struct {
	conn                 net.Conn
	reader               *bufio.Reader
	request, word        []byte
	allocateSHA, freeSHA string
}

func dialRedis(ctx context.Context, addr string, t tuning) (load.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	// Closing interrupts the exchange below, which then reports the failure.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := &redisConn{conn: conn, reader: bufio.NewReader(conn)}
	if t.yield {
		c.conn = load.Yielding(conn)
	}
	if c.allocateSHA, err = c.loadScript(allocateScript); err == nil {
		c.freeSHA, err = c.loadScript(freeScript)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *redisConn) Allocate(node load.Node, id uint64) (uint16, error) {
	c.queue(c.allocateSHA, node, id)
	if err := c.send(); err != nil {
		return 0, err
	}
	return c.readPort()
}

func (c *redisConn) Free(lease load.Lease) error {
	c.queue(c.freeSHA, lease.Node, lease.ID)
	if err := c.send(); err != nil {
		return err
	}
	return c.readFreed(lease)
}

// Batch pipelines the ops, so that they share one write and one sync.
func (c *redisConn) Batch(grants, frees []load.Lease) (err error) {
	for i := range grants {
		c.queue(c.allocateSHA, grants[i].Node, grants[i].ID)
		c.queue(c.freeSHA, frees[i].Node, frees[i].ID)
	}
	err = c.send()
	for i := 0; i < len(grants) && err == nil; i++ {
		if grants[i].Port, err = c.readPort(); err == nil {
			err = c.readFreed(frees[i])
		}
	}
	return err
}

func (c *redisConn) Close() error { return c.conn.Close() }

func (c *redisConn) loadScript(script string) (sha string, err error) {
	c.request = append(c.request[:0], "*3\r\n"...)
	for _, word := range []string{"SCRIPT", "LOAD", script} {
		c.request = appendBulk(c.request, word)
	}
	if err := c.send(); err != nil {
		return "", err
	}
	if _, err := c.readReply('$'); err != nil {
		return "", err
	}
	line, err := c.reader.ReadString('\n')
	return strings.TrimSpace(line), err
}

// queue adds the call of a script to the next request.
func (c *redisConn) queue(sha string, node load.Node, id uint64) {
	b := c.request
	b = append(b, "*8\r\n"...)
	b = appendBulk(b, "EVALSHA")
	b = appendBulk(b, sha)
	b = appendBulk(b, "2") // the number of keys
	for _, prefix := range [...]string{"ports:", "leases:"} {
		c.word = node.AppendName(append(c.word[:0], prefix...))
		b = appendBulk(b, c.word)
	}
	c.word = load.AppendID(c.word[:0], id)
	b = appendBulk(b, c.word)
	for _, arg := range [...]uint64{firstPort, rangeSize} {
		c.word = strconv.AppendUint(c.word[:0], arg, 10)
		b = appendBulk(b, c.word)
	}
	c.request = b
}

func (c *redisConn) send() error {
	_, err := c.conn.Write(c.request)
	c.request = c.request[:0]
	return err
}

func (c *redisConn) readPort() (uint16, error) {
	digits, err := c.readReply(':')
	if err != nil {
		return 0, err
	}
	port, err := strconv.ParseUint(string(digits), 10, 16)
	return uint16(port), err
}

func (c *redisConn) readFreed(lease load.Lease) error {
	port, err := c.readPort()
	if err == nil && port != lease.Port {
		return fmt.Errorf("freed port %d, but was granted %d", port, lease.Port)
	}
	return err
}

// readReply returns the first line of a reply of the given kind.
func (c *redisConn) readReply(kind byte) ([]byte, error) {
	line, err := c.reader.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	if line[0] != kind {
		return nil, fmt.Errorf("unexpected reply %q", line)
	}
	return bytes.TrimSpace(line[1:]), nil
}

func appendBulk[T string | []byte](b []byte, word T) []byte {
	b = strconv.AppendInt(append(b, '$'), int64(len(word)), 10)
	b = append(append(b, "\r\n"...), word...)
	return append(b, "\r\n"...)
}
