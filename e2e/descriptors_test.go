package e2e

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestRunningOutOfDescriptorsIsSurvived(t *testing.T) {
	t.Parallel()
	const limit = 100
	m := portdtest.NewMember(t)
	m.Process = portdtest.Command{Program: portdtest.Program(t, "sh"), Args: []string{
		"-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh", portdtest.Binary(t), "serve", "--listen", m.Addr,
	}}.Start(t)
	m.WaitReady()

	var conns []net.Conn
	for range 2 * limit {
		conns = append(conns, must(net.Dial("tcp", m.Addr))(t))
	}
	// The last is accepted only once others have closed.
	last := conns[len(conns)-1]
	must(fmt.Fprint(last, "GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n"))(t)
	first := portdtest.NewClientWith(t, m.Addr, func(context.Context, string, string) (net.Conn, error) { return conns[0], nil })
	must(first.Allocate("n1", "during", dynamic))(t)
	for _, conn := range conns[:len(conns)-1] {
		_ = conn.Close()
	}
	defer last.Close()
	must(last.Read(make([]byte, 1)))(t)
	m.Stop()
}
