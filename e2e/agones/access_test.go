package agones

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

const allocateMethod = "allocation.AllocationService/Allocate"

// grpcurl returns what it prints. It learns the messages from the allocator itself.
func grpcurl(t *testing.T, dir string, args ...string) string {
	t.Helper()
	command := exec.Command(portdtest.Program(t, "grpcurl"), args...)
	command.Dir = dir
	output, _ := command.CombinedOutput() // the callers check for an error's text
	return string(output)
}

func TestGrpcurlClaimsWithATokenInCleartext(t *testing.T) {
	t.Parallel()
	const admin, app, reader = "admin-token-0123456789", "app-token-0123456789", "read-token-0123456789"
	dir, addr := t.TempDir(), portdtest.Loopback(portdtest.ReservePort(t))
	tokens := filepath.Join(dir, "tokens")
	portdtest.NoError(t, os.WriteFile(tokens, []byte(admin+" admin\n"+app+" app\n"+reader+" read\n"), 0o600))
	member := portdtest.Serve(t, "--allocator-listen", addr, "--token-file", tokens)
	p := poolOf(t, addr, client.Config{Addrs: []string{member.Addr}, Token: admin})
	p.add(arena, 1, nil)

	wantRefusal(t, p.allocate("{}"), 16, "needs a token")
	wantRefusal(t, p.allocate("{}", "Authorization", "Bearer "+reader), 7, "role app")
	portdtest.Contains(t, grpcurl(t, dir, "-plaintext", addr, allocateMethod), "Code: Unauthenticated")
	claim := []string{"-plaintext", "-H", "authorization: Bearer " + app, "-d", `{"metadata":{"labels":{"match":"42"}}}`, addr, allocateMethod}
	portdtest.Contains(t, grpcurl(t, dir, claim...), `"gameServerName": "arena-`, `"match": "42"`, `"address": "10.0.0.1"`)
	portdtest.Contains(t, grpcurl(t, dir, claim...), "Code: ResourceExhausted")
	portdtest.Contains(t, grpcurl(t, dir, "-plaintext", addr, "grpc.health.v1.Health/Check"), `"status": "SERVING"`)
}

func TestGrpcurlClaimsWithAClientCertificate(t *testing.T) {
	t.Parallel()
	dir, addr := t.TempDir(), portdtest.Loopback(portdtest.ReservePort(t))
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"api", "client", "stranger", "red"} {
		subject := "/CN=" + name
		if name == "red" {
			subject += "/OU=Red"
		}
		command := exec.Command(portdtest.Program(t, "openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
			"-subj", subject, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", in(name+".key"), "-out", in(name+".pem"))
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("openssl: %v: %s", err, output)
		}
	}
	trust := func(name string) {
		portdtest.NoError(t, os.WriteFile(in("ca.pem"), must(os.ReadFile(in(name+".pem")))(t), 0o600))
	}
	trust("client")
	member := portdtest.NewMember(t, "--allocator-listen", addr, "--tls-cert", in("api.pem"), "--tls-key", in("api.key"), "--allocator-client-ca", in("ca.pem"))
	member.Start()
	p := poolOf(t, addr, client.Config{Addrs: []string{"https://" + member.Addr}, TLS: must(client.LoadCACert(in("api.pem")))(t)})
	p.add(arena, 3, nil)

	claimAs := func(name string) string {
		args := []string{"-connect-timeout", "5", "-cacert", "api.pem", addr, allocateMethod}
		if name != "" {
			args = append([]string{"-cert", name + ".pem", "-key", name + ".key"}, args...)
		}
		return grpcurl(t, dir, args...)
	}
	portdtest.Contains(t, claimAs("client"), `"gameServerName": "arena-`)
	claimAs("")
	claimAs("stranger")
	portdtest.Equal(t, "claims so far", must(p.Set(t.Context(), arena))(t).Status.Allocations, 1)

	curl := exec.Command(portdtest.Program(t, "curl"), "-sS", "--cacert", in("api.pem"), "--cert", in("client.pem"), "--key", in("client.key"),
		"-d", "{}", "https://"+addr+"/gameserverallocation")
	portdtest.Contains(t, string(must(curl.CombinedOutput())(t)), `{"gameServerName":"arena-`)

	trust("stranger")
	member.Signal(syscall.SIGHUP)
	member.WaitLog("reloaded")
	portdtest.Contains(t, claimAs("stranger"), `"gameServerName": "arena-`)

	// A certificate with an OU has that team.
	p.add("red-a", 1, nil)
	p.add("other", 1, nil)
	trust("red")
	member.Stop()
	member.Start()
	portdtest.Eventually(t, func() error { return hasAll(claimAs("red"), []string{"Code: PermissionDenied"}) })
	must(p.PutTeam(t.Context(), api.Team{Name: "red", Names: []string{"red-*"}}))(t)
	portdtest.Contains(t, claimAs("red"), `"gameServerName": "red-a-`)
	portdtest.Contains(t, claimAs("red"), "Code: ResourceExhausted")
}

func TestTheAllocatorsFlagsAreChecked(t *testing.T) {
	t.Parallel()
	for message, flags := range map[string][]string{
		"give an --allocator-client-ca or a --token-file":               {"--allocator-listen", "0.0.0.0:0", "--plain-http"},
		"--allocator-listen 0.0.0.0:0 is beyond loopback, where tokens": {"--allocator-listen", "0.0.0.0:0", "--token-file", "tokens"},
		"--allocator-client-ca needs --tls-cert":                        {"--allocator-listen", "127.0.0.1:0", "--allocator-client-ca", "ca.pem"},
		"--allocator-client-ca needs --allocator-listen":                {"--allocator-client-ca", "ca.pem"},
		"is not a HOST:PORT":                                            {"--allocator-listen", "4443"},
	} {
		portdtest.Contains(t, portdtest.Run(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...).Stderr, message)
	}
}
