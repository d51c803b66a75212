package balancers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestTheExampleScript(t *testing.T) {
	portdtest.Program(t, "jq")
	f, dir := serve(t), t.TempDir()
	f.command("--class", "files", "--provider", "exec", "--", must(filepath.Abs("../../examples/balancer.sh"))(t), dir, "192.0.2.7")
	f.put(api.Service{Name: "signal", LoadBalancerClass: "files", Ports: []api.ServicePort{{Protocol: api.SCTP, Port: 2905, NodePort: 4000}}})
	portdtest.Equal(t, "the ingress", f.awaitEvent("signal", ensured).Status.Ingress, []api.Ingress{{IP: "192.0.2.7"}})

	f.node("n1", `{"address":"10.0.0.1"}`)
	f.awaitEvent("signal", updated)
	portdtest.Equal(t, "the file", string(must(os.ReadFile(filepath.Join(dir, "signal")))(t)), "SCTP 2905 10.0.0.1 4000\n")

	f.remove("signal")
	f.awaitGone("signal")
	portdtest.Equal(t, "the files left", len(must(os.ReadDir(dir))(t)), 0)
}

func TestACommandHearsOfWhatWasForcedAwayWhileNoBalancerRan(t *testing.T) {
	portdtest.Program(t, "jq")
	f, state, made := serve(t), t.TempDir(), t.TempDir()
	// Each call is logged, and then goes to the example.
	calls, example := filepath.Join(t.TempDir(), "calls"), must(filepath.Abs("../../examples/balancer.sh"))(t)
	const script = `tee "$0.in" | "$@" && jq -r --arg call "$4" '"\($call) \(.uid) \(.ports[0].port)"' "$0.in" >>"$0"`
	start := func(class string) *portdtest.Process {
		return f.command("--class", class, "--provider", "exec", "--dir", state, "--workers", "1", "--", "sh", "-c", script, calls, example, made, "192.0.2.7")
	}
	first, uids := start(""), map[string]string{}
	for _, name := range []string{"gone", "kept", "reborn"} {
		uids[name] = f.put(api.Service{Name: name}).UID
		f.awaitEvent(name, ensured)
	}
	portdtest.Contains(t, start("").Wait().Stderr, "another balancer uses")
	first.Kill()
	portdtest.Contains(t, start("other").Wait().Stderr, "give each class a --dir of its own")

	must(f.ForceDeleteService(t.Context(), "gone"))(t)
	must(f.ForceDeleteService(t.Context(), "reborn"))(t)
	f.put(api.Service{Name: "reborn"})
	start("")
	f.awaitEvent("reborn", ensured)
	records := filepath.Join(state, "services")
	awaitEqual(t, "the number of records", 2, func() int { return len(must(filepath.Glob(filepath.Join(records, "*.json")))(t)) })
	log := string(must(os.ReadFile(calls))(t))
	portdtest.Contains(t, log, "delete "+uids["gone"]+" 80\n", "delete "+uids["reborn"]+" 80\n")
	portdtest.Equal(t, "the number of deletes", strings.Count(log, "delete "), 2)
	portdtest.Fails(t, portdtest.ErrorOf(os.Stat(filepath.Join(made, "gone"))), os.ErrNotExist)
	must(os.Stat(filepath.Join(made, "reborn")))(t)
}

func TestWithoutADirOnlyTheSameCommandLineHearsOfAForcedDeletion(t *testing.T) {
	f, home := serve(t), t.TempDir()
	start := func(addr string) *portdtest.Process {
		return portdtest.Command{Dir: home, Args: []string{"balancer", "--addr", addr, "--provider", "exec", "--", "sh", "-c", `echo "$0" >>calls`}}.Start(t)
	}
	calls := func() string { return string(must(os.ReadFile(filepath.Join(home, "calls")))(t)) }
	first := start(f.addrs[0])
	f.put(api.Service{Name: "gone"})
	f.awaitEvent("gone", ensured)
	// A second one cannot have the records, and runs without.
	second := start(f.addrs[0])
	second.WaitLog("cannot record what is served", "the balancer is running")
	second.Stop()
	first.Stop()
	must(f.ForceDeleteService(t.Context(), "gone"))(t)

	elsewhere := start(strings.Replace(f.addrs[0], "127.0.0.1", "localhost", 1))
	f.put(api.Service{Name: "web"})
	f.awaitEvent("web", ensured)
	elsewhere.Stop()
	portdtest.Equal(t, "the deletes of a balancer with another --addr", strings.Count(calls(), "delete"), 0)

	start(f.addrs[0])
	awaitEqual(t, "the deletes", 1, func() int { return strings.Count(calls(), "delete") })
}

func TestACommandHearsOfAForcedDeletionBeforeItsFirstEnsure(t *testing.T) {
	f, dir := serve(t), t.TempDir()
	first := f.command("--provider", "exec", "--", "true")
	for _, name := range []string{"a", "b"} {
		f.put(api.Service{Name: name})
		f.awaitEvent(name, ensured)
	}
	first.Stop()

	// The one call at a time waits in the ensure of one service, while both are deleted.
	const script = `cd "$0"; echo "$1" >>calls; until [ -e go ]; do sleep 0.01; done`
	f.command("--provider", "exec", "--workers", "1", "--", "sh", "-c", script, dir)
	count := func(call string) int {
		calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return strings.Count(string(calls), call)
	}
	awaitEqual(t, "the ensures", 1, func() int { return count("ensure") })
	must(f.ForceDeleteService(t.Context(), "a"))(t)
	must(f.ForceDeleteService(t.Context(), "b"))(t)
	// A finalizer on a later service shows that the balancer has seen the deletions.
	f.put(api.Service{Name: "later"})
	awaitEqual(t, "the finalizer", true, func() bool { return f.get("later").Finalizer })
	portdtest.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	awaitEqual(t, "the deletes", 2, func() int { return count("delete") })
}

func TestACommandsFailureIsAWarning(t *testing.T) {
	f := serve(t)
	for class, c := range map[string]struct{ script, timeout, want string }{
		"noisy":   {`head -c 100000 /dev/zero | tr '\0' '\377' >&2; echo no quota >&2; exit 1`, "1m", "no quota"},
		"slow":    {`sleep 600`, "50ms", "killed after 50ms"},
		"invalid": {`echo '{"ingress":[{"ip":"soon"}]}'`, "1m", `ingress[0].ip "soon" must be an IP address`},
	} {
		f.command("--class", class, "--provider", "exec", "--call-timeout", c.timeout, "--", "sh", "-c", c.script)
		f.put(api.Service{Name: class, LoadBalancerClass: class})
		service := f.awaitEvent(class, failed)
		portdtest.Contains(t, lastEvent(service).Message, c.want)
		portdtest.Equal(t, "the ingress", service.Status.Ingress, nil)
	}
}

func TestMistakesInTheCommandLine(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                       "--provider nftables needs --bind",
		"--provider ipvs":                        "--provider must be nftables, nginx or exec",
		"--nginx ./nginx":                        "only with --provider nginx",
		"-- true":                                "only with --provider exec",
		"--provider exec":                        "needs a command",
		"--provider exec -- ./missing":           "./missing",
		"--provider nginx --drain-timeout 0s":    "must be more than 0",
		"--provider exec --bind ::1 -- true":     "only with --provider nginx",
		"--provider exec --resync 0s -- true":    "must be more than 0",
		"--provider exec --workers 0 -- true":    "--workers must be from 1",
		"--provider exec --class \x01 -- true":   "--class",
		"--provider nginx --bind 127.0.0.1":      "needs --dir",
		"--provider nginx --dir d --bind here":   "needs --bind",
		"--provider nginx --dir d --bind ::1 sh": "only with --provider exec",
	} {
		exit := portdtest.Run(t, append([]string{"balancer", "--addr", portdtest.Loopback(portdtest.ReservePort(t))}, strings.Fields(args)...)...)
		portdtest.Equal(t, "the status of "+args, exit.Code, 2)
		portdtest.Contains(t, exit.Stderr, want)
	}
}
