package access

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// A member that may have openFiles takes 7/8 as many connections.
const (
	openFiles       = 400
	connectionLimit = openFiles / 8 * 7
)

func serveWithFewFiles(t *testing.T, files int, flags ...string) *portdtest.Member {
	t.Helper()
	m := portdtest.NewMember(t)
	m.Process = portdtest.Command{Program: portdtest.Program(t, "sh"), Args: append([]string{
		"-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, files), "sh", portdtest.Binary(t), "serve", "--shards", "1", "--listen", m.Addr,
	}, flags...)}.Start(t)
	m.WaitReady()
	return m
}

func TestPastTheLimitAConnectionWaitsForAnotherToClose(t *testing.T) {
	t.Parallel()
	m := serveWithFewFiles(t, openFiles)
	var served []wire
	send(t, m, "GET", "/livez", "", "Connection", "close") // so that the member's own client keeps no connection
	for range connectionLimit {
		served = append(served, dial(t, m).accepted())
	}
	late := dial(t, m).send("GET", "/livez", "")
	portdtest.NoError(t, late.SetReadDeadline(time.Now().Add(1500*time.Millisecond)))
	_, err := late.in.Peek(1)
	portdtest.Equal(t, "the connection past the limit waits", os.IsTimeout(err), true)
	for _, w := range served {
		w.accepted()
	}

	portdtest.NoError(t, served[0].Close())
	portdtest.NoError(t, late.SetReadDeadline(time.Now().Add(portdtest.Patience)))
	portdtest.NoError(t, late.answer().Err())
}

func TestConnectionsWithoutATokenMakeRoom(t *testing.T) {
	t.Parallel()
	const withToken = "GET /v1/ranges HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t-read\r\n\r\n"
	for name, sent := range map[string]string{
		"probes":             requestText("GET", "/livez", ""),
		"a wrong token":      "GET /v1/ranges HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer wrong\r\n\r\n",
		"unfinished headers": "GET /livez HTTP/1.1\r\n",
		"silence":            "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With so few files, those run out before the limit on connections is reached.
			for _, files := range []int{openFiles, 64} {
				m := serveWithFewFiles(t, files, "--token-file", newFile(t, tokenFile))
				oldest := dial(t, m).write(withToken)
				portdtest.NoError(t, oldest.answer().Err())
				for range files {
					dial(t, m).write(sent)
				}
				portdtest.NoError(t, dial(t, m).write(withToken).answer().Err())
				dial(t, m).accepted()
				portdtest.NoError(t, oldest.write(withToken).answer().Err())
			}
		})
	}
}

func TestLinesThatEndInABareLFAreRefusedAtOnce(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, m target) {
		for _, request := range []string{
			"GET /livez HTTP/1.1\nHost: localhost\n\n",
			"GET /livez HTTP/1.0\n\n",
			"GET /livez HTTP/1.1\r\nHost: localhost\r\n\n",
			"POST /v1/free HTTP/1.1\nHost: localhost\nContent-Length: 2\n\n{}",
		} {
			portdtest.Fails(t, m.dial(t).write(request).answer().Err(), api.ErrInvalid, "bare LF")
			portdtest.Fails(t, m.dial(t).accepted().write(request).answer().Err(), api.ErrInvalid, "bare LF")
		}

		// A body may have them, even one whose headers were read with an earlier request.
		free := requestText("POST", "/v1/free", "{\"node\":\"n1\",\n\n\"id\":\"a\"\n\n}")
		w := m.dial(t).write(free + free[:len(free)-14])
		w.write(free[len(free)-14 : len(free)-1]).write(free[len(free)-1:])
		portdtest.NoError(t, w.answer().Err())
		portdtest.NoError(t, w.answer().Err())
	})
}
