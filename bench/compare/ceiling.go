package main

import (
	"context"
	"errors"
	"net"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/internal/rawsocket"
)

const serveCeilingCommand = "serve-ceiling"

// The ceiling's answers are as long as portd's.
const (
	fixedLease = `{"node":"n500","id":"match-10000000100000","serial":100,"createdAt":"2026-01-01T00:00:00Z","ports":[` +
		`{"name":"game","portPolicy":"Dynamic","range":"default","protocol":"UDP","hostPort":7000,"containerPort":7777}]}`
	fixedFree = `{"freed":true}`
)

// startCeiling starts a server that does no work, to show the most that the
// machine and the load can do over HTTP.
func startCeiling(ctx context.Context, l *lab) (deployment, error) {
	port, err := freePorts(1)
	if err != nil {
		return deployment{}, err
	}
	addr := loopbackAddr(port)
	p, err := l.launch("ceiling", l.self, serveCeilingCommand, addr)
	if err != nil {
		return deployment{}, err
	}
	return deployment{
		version: "fasthttp " + linkedVersion("github.com/valyala/fasthttp"),
		locate:  fixedAddrs(addr),
		dial:    dialHTTP,
		canned:  true,
	}, p.await(ctx, readyz(addr))
}

func serveCeiling(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: " + serveCeilingCommand + " ADDR")
	}
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	server := fasthttp.Server{Handler: answerFixed, NoDefaultServerHeader: true, LazyRequestTime: true} // as portd sets them
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(rawListener{listener}) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return listener.Close()
	}
}

func answerFixed(request *fasthttp.RequestCtx) {
	request.SetContentType("application/json")
	if string(request.Path()) == "/v1/free" {
		request.SetBodyString(fixedFree)
	} else {
		request.SetBodyString(fixedLease)
	}
}

// rawListener gives the ceiling the cheaper socket calls that portd has.
type rawListener struct{ net.Listener }

func (l rawListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return rawsocket.Wrap(conn), nil
}
