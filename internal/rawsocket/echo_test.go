package rawsocket

import (
	"io"
	"net"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/portdtest"
)

const (
	// echoVariable makes the test binary an echo server, with the kind of sockets that it names.
	echoVariable = "RAWSOCKET_ECHO"
	messageSize  = 200
)

func TestMain(m *testing.M) {
	if kind := os.Getenv(echoVariable); kind != "" {
		panic(serveEcho(kind == "raw"))
	}
	m.Run()
}

// serveEcho inherits its listener, and returns only if it fails.
func serveEcho(raw bool) error {
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if raw {
			conn = Wrap(conn)
		}
		go func() {
			// The structs hide the socket's own ways to copy.
			_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, messageSize))
		}()
	}
}

// BenchmarkEcho measures a request and its answer, from 64 connections. The server is a
// process of its own, since raw calls pay where a write wakes another process.
func BenchmarkEcho(b *testing.B) {
	const conns = 64
	for _, kind := range []string{"plain", "raw"} {
		b.Run(kind, func(b *testing.B) {
			addr := startEcho(b, kind)
			var clients errgroup.Group
			for range conns {
				clients.Go(func() error { return askEcho(addr, (b.N+conns-1)/conns) })
			}
			portdtest.NoError(b, clients.Wait())
		})
	}
}

func startEcho(b *testing.B, kind string) (addr string) {
	listener := portdtest.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(b)
	defer listener.Close()
	file := portdtest.Must(listener.File())(b)
	defer file.Close()
	server := exec.CommandContext(b.Context(), os.Args[0])
	server.Env, server.ExtraFiles = append(os.Environ(), echoVariable+"="+kind), []*os.File{file}
	portdtest.NoError(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() }) // the context has killed it
	return listener.Addr().String()
}

func askEcho(addr string, times int) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	message := make([]byte, messageSize)
	for range times {
		if _, err := conn.Write(message); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, message); err != nil {
			return err
		}
	}
	return nil
}
