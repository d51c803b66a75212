package access

import (
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestSIGHUPRereadsTokensAndKeepsTheLastGoodOnes(t *testing.T) {
	t.Parallel()
	path := newFile(t, "t-first admin\n")
	m := portdtest.Serve(t, "--token-file", path, "--log-level", "debug")
	list := func(token string) error { return sendAs(t, m, token, "GET", "/v1/leases", "").Err() }

	writeFile(t, path, "t-second read\n")
	reload(t, m)
	portdtest.Fails(t, list("t-first"), api.ErrUnauthenticated)
	portdtest.NoError(t, list("t-second"))

	writeFile(t, path, "t-third read\nadmin t-fourth\n")
	m.Signal(syscall.SIGHUP)
	m.WaitLog("cannot reload", "line 2")
	portdtest.Fails(t, list("t-third"), api.ErrUnauthenticated)
	portdtest.NoError(t, list("t-second"))

	// The HTTP library would quote a request that it cannot read.
	conn := must(net.Dial("tcp", m.Addr))(t)
	defer conn.Close()
	must(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer t-second\r\nContent-Length: x\r\n\r\n"))(t)
	answer := string(must(io.ReadAll(conn))(t))
	m.Stop()
	for _, token := range []string{"t-first", "t-second", "t-third", "t-fourth"} {
		if strings.Contains(m.Log()+answer, token) {
			t.Errorf("the log or an answer has the token %s", token)
		}
	}
}

func TestCommandsSendTheTokenAndDoNotPassItOn(t *testing.T) {
	t.Parallel()
	port := strconv.Itoa(portdtest.ReservePort(t))
	m := portdtest.Serve(t, "--token-file", newFile(t, tokenFile), "--range", "default="+port)
	addr, printEnvironment := "PORTD_ADDR="+m.Addr, portdtest.Program(t, "env")

	exit := run(t, []string{addr}, "get", "nodes")
	portdtest.Equal(t, "the status without a token", exit.Code, 1)
	portdtest.Contains(t, exit.Stderr, "PORTD_TOKEN")

	exit = run(t, []string{addr, "PORTD_TOKEN=t-eu\r\n"}, "run", "--node", "eu-1", "--", printEnvironment)
	portdtest.Contains(t, exit.Stdout, "PORT="+port)
	mistyped := run(t, []string{addr, "PORTD_TOKEN=t-eu agent"}, "get", "nodes")
	portdtest.Contains(t, mistyped.Stderr, "has a space")
	if all := exit.Stdout + exit.Stderr + mistyped.Stderr; strings.Contains(all, "t-eu") {
		t.Errorf("the token got out: %s", all)
	}
}

func TestEachPortNeedsItsGuardBeyondLoopback(t *testing.T) {
	t.Parallel()
	// Each is refused before it listens.
	for remedy, flags := range map[string][]string{
		"give a --cluster-cert": {"--listen", "0.0.0.0:0", "--token-file", newFile(t, tokenFile)},
		"give a --token-file":   {"--listen", "0.0.0.0:0", "--cluster-cert", newFile(t, portdtest.Run(t, "keygen").Stdout)},
		"line 1":                {"--token-file", newFile(t, "just-a-token\n")},
		"portd keygen":          {"--cluster-cert", newFile(t, "nothing")},
		"go together":           {"--tls-cert", "cert.pem"},
	} {
		exit := portdtest.Run(t, append([]string{"serve"}, flags...)...)
		if portdtest.Contains(t, exit.Stderr, remedy); exit.Code == 0 {
			t.Errorf("serve %v exited with 0", flags)
		}
	}
}
