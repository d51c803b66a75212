package access

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestKeygenMakesWhatTheAPIAndItsClientsNeed(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new")
	portdtest.Equal(t, "the status", portdtest.Run(t, "keygen", "--api", "Portd.Example, 192.0.2.1", "--out", dir).Code, 0)
	certificate, key := filepath.Join(dir, "api.pem"), filepath.Join(dir, "api.key")
	for _, path := range []string{certificate, key} {
		portdtest.Equal(t, "the mode of "+path, must(os.Stat(path))(t).Mode().Perm(), 0o600)
	}

	m := portdtest.NewMember(t, "--tls-cert", certificate, "--tls-key", key)
	m.Start()
	exit := run(t, nil, "allocate", "-q", "--addr", m.Addr, "--ca-cert", certificate, "--node", "n1", "--timeout", portdtest.Patience.String())
	portdtest.Equal(t, "the port", exit.Stdout, "7000\n")

	// curl has another TLS library, and checks the names.
	for host, want := range map[string]int{"portd.example": 0, "192.0.2.1": 0, "other.example": 60} {
		args := []string{"-sS", "--noproxy", "*", "--cacert", certificate, "--connect-to", "::" + m.Addr, "https://" + host + "/livez"}
		exit := portdtest.Command{Program: portdtest.Program(t, "curl"), Args: args}.Start(t).Wait()
		portdtest.Equal(t, "curl's status for "+host+": "+exit.Stderr, exit.Code, want)
	}
}

func TestKeygenReplacesNoFile(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"api.pem", "api.key"} {
		dir := t.TempDir()
		path := writeFile(t, filepath.Join(dir, name), "in use")
		exit := portdtest.Run(t, "keygen", "--api", "a", "--out", dir)
		portdtest.Equal(t, "the status", exit.Code, 1)
		portdtest.Contains(t, exit.Stderr, path+" exists")
		portdtest.Equal(t, "the files", must(filepath.Glob(dir+"/*"))(t), []string{path})
		portdtest.Equal(t, "the file", string(must(os.ReadFile(path))(t)), "in use")
	}
}

func TestKeygenRefusesWhatIsNoHost(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"", "10.0.0.1:4770", "https://a", "0.0.0.0", "a..b", "10.0.0.300", "10.0.0.1.10.0.0.2"} {
		dir := t.TempDir()
		exit := portdtest.Run(t, "keygen", "--api", hosts, "--out", dir)
		portdtest.Equal(t, "the status for "+hosts, exit.Code, 2)
		portdtest.Equal(t, "the files", must(filepath.Glob(dir+"/*"))(t), nil)
	}
}

// The data directory is in use, so a member that gets past its guards stops before it listens.
func TestTokensCrossTheNetworkOnlyOverTLS(t *testing.T) {
	t.Parallel()
	certificate, key := newCertificate(t)
	certificate, key = newFile(t, certificate), newFile(t, key)
	base := []string{"serve", "--data-dir", portdtest.Serve(t).DataDir, "--listen", "0.0.0.0:0", "--peer-listen", "127.0.0.1:0"}
	tokens := "--token-file=" + newFile(t, tokenFile)
	const passed = "in use"
	for _, test := range []struct{ flags, says []string }{
		{[]string{tokens}, []string{"plain text", "portd keygen --api", "--plain-http"}},
		{[]string{"--plain-http"}, []string{"give a --token-file"}},
		{[]string{"--tls-cert", certificate, "--tls-key", key}, []string{"give a --token-file"}},
		{[]string{tokens, "--plain-http", "--tls-cert", certificate, "--tls-key", key}, []string{"--plain-http and --tls-cert"}},
		{[]string{tokens, "--tls-cert", certificate, "--tls-key", key}, []string{passed}},
		{[]string{tokens, "--plain-http"}, []string{passed}},
		{[]string{tokens, "--insecure"}, []string{passed}},
	} {
		portdtest.Contains(t, portdtest.Run(t, append(base, test.flags...)...).Stderr, test.says...)
	}
}
