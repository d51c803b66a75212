package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

func trusting(certificate string) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(certificate))
	return config
}

func TestTheAPIOverTLS(t *testing.T) {
	t.Parallel()
	certificate, key := newCertificate(t)
	certificateFile, keyFile := newFile(t, "\uFEFF"+strings.ReplaceAll(certificate, "\n", "\r\n")), newFile(t, key)
	m := portdtest.NewMember(t, "--tls-cert", certificateFile, "--tls-key", keyFile)
	m.Start()
	c := must(client.New(client.Config{Addrs: []string{m.Addr}, TLS: trusting(certificate), RetryFor: portdtest.Patience}))(t)
	request := api.AllocateRequest{Node: "n1", ID: "a", Ports: []api.Port{{HostPort: 80}}}
	must(c.Allocate(t.Context(), request))(t)

	portdtest.Fails(t, m.Ready(), api.ErrInvalid, "https://")
	portdtest.Contains(t, portdtest.Run(t, "get", "leases", "--addr", m.Addr, "--ca-cert", certificateFile).Stdout, "n1")
	// To parse the machine's authorities can take a busy one all of the timeout, so it is given none.
	noAuthorities := []string{"SSL_CERT_FILE=" + newFile(t, ""), "SSL_CERT_DIR=" + t.TempDir()}
	untrusting := portdtest.Command{Args: []string{"get", "leases", "--addr", "https://" + m.Addr, "--timeout", "5s"}, Env: noAuthorities}
	portdtest.Contains(t, untrusting.Start(t).Wait().Stderr, "certificate", "--ca-cert")

	// A waiter that hangs up is noticed under TLS too.
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(certificate), DisableKeepAlives: true}}
	waiters := func(want int) {
		portdtest.Eventually(t, func() error {
			response := must(scraper.Get("https://" + m.Addr + "/metrics"))(t) //nolint:bodyclose // closed below; the linter loses it in must
			defer response.Body.Close()
			if !strings.Contains(string(must(io.ReadAll(response.Body))(t)), fmt.Sprintf("\nportd_waiters %d\n", want)) {
				return fmt.Errorf("there are not %d waiters", want)
			}
			return nil
		})
	}
	waiting, hangUp := context.WithCancel(t.Context())
	request.ID, request.Wait = "b", api.MaxWait
	go c.Allocate(waiting, request) //nolint:errcheck // it is called off
	waiters(1)
	hangUp()
	waiters(0)

	next, nextKey := newCertificate(t)
	shakesHands := func(trusted string) error {
		conn, err := tls.Dial("tcp", m.Addr, trusting(trusted))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	writeFile(t, certificateFile, next)
	m.Signal(syscall.SIGHUP)
	m.WaitLog("cannot reload")
	portdtest.NoError(t, shakesHands(certificate))
	writeFile(t, keyFile, nextKey)
	reload(t, m)
	portdtest.NoError(t, shakesHands(next))
	m.Stop()
}

// greet returns what a peer port answers to a stranger's greeting.
func greet(t *testing.T, m *portdtest.Member, config *tls.Config) string {
	conn := must(net.Dial("tcp", m.PeerAddr()))(t)
	defer conn.Close()
	if config != nil {
		conn = tls.Client(conn, config)
	}
	portdtest.NoError(t, conn.SetDeadline(time.Now().Add(portdtest.Patience)))
	_, _ = io.WriteString(conn, "portd/1\n\x00\x02{}") // a refusal shows in the read
	answer := make([]byte, 512)
	n, _ := conn.Read(answer)
	return string(answer[:n])
}

// awaitWelcome greets until it is answered. A member hangs up on a peer whose greeting is slow.
func awaitWelcome(t *testing.T, m *portdtest.Member, config *tls.Config) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if answer := greet(t, m, config); !strings.Contains(answer, `"cluster"`) {
			return fmt.Errorf("the answer to a greeting is %q", answer)
		}
		return nil
	})
}

func TestOnlyPeersWithTheClustersCertificateGetAnything(t *testing.T) {
	t.Parallel()
	ours, theirs := portdtest.Run(t, "keygen").Stdout, portdtest.Run(t, "keygen").Stdout
	path := newFile(t, ours)
	c := portdtest.ServeCluster(t, 3, "--cluster-cert", path, "--shards", "2")
	for i, m := range c {
		portdtest.Eventually(t, func() error { return portdtest.ErrorOf(m.Allocate("n1", portdtest.NameOf(i), api.Port{})) })
	}
	showing := func(pem string) *tls.Config {
		config, pair := trusting(ours+theirs), must(tls.X509KeyPair([]byte(pem), []byte(pem)))(t)
		config.ServerName, config.Certificates = "portd-cluster", []tls.Certificate{pair}
		return config
	}
	anonymous := showing(ours)
	anonymous.Certificates = nil
	awaitWelcome(t, c[0], showing(ours))
	for name, config := range map[string]*tls.Config{"no TLS": nil, "no certificate": anonymous, "another cluster's": showing(theirs)} {
		portdtest.Equal(t, "the answer to a peer with "+name, greet(t, c[0], config), "")
	}
	stranger := portdtest.NewMember(t, "--name", "d", "--join", c[0].PeerAddr(), "--cluster-cert", newFile(t, theirs))
	stranger.Start()
	stranger.WaitLog("--cluster-cert")
	portdtest.Equal(t, "the members", len(must(c[0].Cluster())(t).Members), 3)
	stranger.Kill()

	// The steps of the manual, which change the certificate of a running cluster.
	for step, content := range []string{ours + theirs, theirs + ours, theirs} {
		writeFile(t, path, content)
		for _, m := range c {
			reload(t, m)
		}
		c[step].Stop()
		c[step].Restart()
	}
	portdtest.Equal(t, "the answer to the old certificate", greet(t, c[0], showing(ours)), "")
	portdtest.Eventually(t, c[0].Verify)
}

func TestACertificateOutsideItsDatesIsRefused(t *testing.T) {
	t.Parallel()
	good, key := newCertificate(t)
	apiFile, clusterFile := newFile(t, good+key), newFile(t, good+key)
	m := portdtest.NewMember(t, "--tls-cert", apiFile, "--tls-key", apiFile, "--cluster-cert", clusterFile, "--shards", "1")
	m.Start()
	c := must(client.New(client.Config{Addrs: []string{m.Addr}, TLS: trusting(good), RetryFor: portdtest.Patience}))(t)
	must(c.Range(t.Context(), "default"))(t)
	peer := trusting(good)
	peer.Certificates = []tls.Certificate{must(tls.X509KeyPair([]byte(good), []byte(key)))(t)}
	peer.ServerName = "portd-cluster"

	for says, year := range map[string]int{"expired at 2002-01-01T00:00:00Z": 2001, "is not valid until 2201-01-01T00:00:00Z": 2201} {
		from := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		bad, badKey := newCertificateFor(t, from, from.AddDate(1, 0, 0))
		writeFile(t, apiFile, bad+badKey)
		writeFile(t, clusterFile, bad+badKey)
		complaints := []string{apiFile + ": the certificate " + says, clusterFile + ": the certificate " + says}
		m.Signal(syscall.SIGHUP)
		m.WaitLog(complaints...)
		portdtest.NoError(t, must(tls.Dial("tcp", m.Addr, trusting(good)))(t).Close())
		awaitWelcome(t, m, peer)

		another := portdtest.NewMember(t, "--tls-cert", apiFile, "--tls-key", apiFile, "--cluster-cert", clusterFile)
		another.Start()
		portdtest.Equal(t, "the status of a start", another.Wait().Code, 1)
		portdtest.Contains(t, another.Log(), complaints...)
	}
	portdtest.Equal(t, "whether it says that it reloaded", strings.Contains(m.Log(), "reloaded"), false)
}
