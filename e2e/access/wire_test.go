package access

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

// target is a member that is served with or without TLS.
type target struct {
	*portdtest.Member
	tls *tls.Config // or nil
	api *client.Client
}

// withAndWithoutTLS runs a test twice, each time against a new member.
func withAndWithoutTLS(t *testing.T, test func(*testing.T, target)) {
	t.Parallel()
	for _, name := range []string{"plain", "TLS"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := target{Member: portdtest.NewMember(t)}
			if name == "TLS" {
				certificate, key := newCertificate(t)
				m.Flags, m.tls = []string{"--tls-cert", newFile(t, certificate), "--tls-key", newFile(t, key)}, trusting(certificate)
				m.tls.ServerName = "127.0.0.1"
			}
			m.Start()
			m.api = must(client.New(client.Config{Addrs: []string{m.Addr}, TLS: m.tls, RetryFor: portdtest.Patience}))(t)
			must(m.api.Range(t.Context(), "default"))(t)
			test(t, m)
		})
	}
}

// wire is a connection on which a test writes HTTP by hand.
type wire struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (m target) dial(t *testing.T) wire {
	t.Helper()
	conn := must(net.Dial("tcp", m.Addr))(t)
	portdtest.NoError(t, conn.SetDeadline(time.Now().Add(portdtest.Patience)))
	if m.tls != nil {
		conn = tls.Client(conn, m.tls)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return wire{conn, t, bufio.NewReader(conn)}
}

func dial(t *testing.T, m *portdtest.Member) wire { return target{Member: m}.dial(t) }

func requestText(method, path, body string) string {
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", method, path, len(body), body)
}

func (w wire) write(text string) wire {
	w.t.Helper()
	must(io.WriteString(w, text))(w.t)
	return w
}

func (w wire) send(method, path, body string) wire {
	w.t.Helper()
	return w.write(requestText(method, path, body))
}

func (w wire) answer() portdtest.Response {
	w.t.Helper()
	response, err := http.ReadResponse(w.in, nil)
	portdtest.NoError(w.t, err)
	defer response.Body.Close()
	return portdtest.Response{Status: response.StatusCode, Header: response.Header, Body: string(must(io.ReadAll(response.Body))(w.t))}
}

// accepted returns the connection once the member has answered on it.
func (w wire) accepted() wire {
	w.t.Helper()
	portdtest.NoError(w.t, w.send("GET", "/livez", "").answer().Err())
	return w
}

// stopSending looks to the member like a hang-up, but the test can still read the answer.
func (w wire) stopSending() wire {
	w.t.Helper()
	portdtest.NoError(w.t, w.Conn.(interface{ CloseWrite() error }).CloseWrite())
	return w
}
