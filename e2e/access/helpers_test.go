package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

const tokenFile = "t-read read\nt-agent agent\nt-app app\nt-admin admin\nt-eu agent eu-*\n" +
	"t-read.red read team=red\nt-agent.red agent team=red\nt-app.red app team=red\nt-admin.red admin team=red\n" +
	"t-agent.blue agent team=blue\nt-admin.blue admin team=blue\nt-agent.gone agent team=gone\n"

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	portdtest.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func newFile(t *testing.T, content string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "file"), content)
}

// send sends a request with headers, given as pairs of a name and a value.
func send(t *testing.T, m *portdtest.Member, method, path, body string, headers ...string) portdtest.Response {
	t.Helper()
	request := must(http.NewRequest(method, "http://"+m.Addr+path, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return must(m.Do(request))(t)
}

func sendAs(t *testing.T, m *portdtest.Member, token, method, path, body string) portdtest.Response {
	t.Helper()
	return send(t, m, method, path, body, "Authorization", "Bearer "+token)
}

// newCertificate returns a certificate for 127.0.0.1 that signs itself, and its key.
func newCertificate(t *testing.T) (certificate, key string) {
	return newCertificateFor(t, time.Time{}, time.Now().Add(time.Hour))
}

// newCertificateFor is newCertificate for a period. Peers accept it too.
func newCertificateFor(t *testing.T, from, until time.Time) (certificate, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"portd-cluster"}, NotBefore: from, NotAfter: until}
	signed := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))(t)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))(t)}))
}

func run(t *testing.T, env []string, args ...string) portdtest.Exit {
	t.Helper()
	return portdtest.Command{Args: args, Env: env}.Start(t).Wait()
}

// reload has a member read its files again, which must be good.
func reload(t *testing.T, m *portdtest.Member) {
	t.Helper()
	before := strings.Count(m.Log(), "reloaded")
	m.Signal(syscall.SIGHUP)
	portdtest.Eventually(t, func() error {
		if strings.Count(m.Log(), "reloaded") == before {
			return errors.New("the member has not reloaded")
		}
		return nil
	})
}
