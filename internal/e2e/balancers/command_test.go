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
	f.command("--class", "files", "--provider", "exec", "--", must(filepath.Abs("../../../examples/balancer.sh"))(t), dir, "192.0.2.7")
	f.put(api.Service{Name: "signal", LoadBalancerClass: "files", Ports: []api.ServicePort{{Protocol: api.SCTP, Port: 2905, NodePort: 4000}}})
	portdtest.Equal(t, "the ingress", f.awaitEvent("signal", ensured).Status.Ingress, []api.Ingress{{IP: "192.0.2.7"}})

	f.node("n1", `{"address":"10.0.0.1"}`)
	f.awaitEvent("signal", updated)
	portdtest.Equal(t, "the file", string(must(os.ReadFile(filepath.Join(dir, "signal")))(t)), "SCTP 2905 10.0.0.1 4000\n")

	f.remove("signal")
	f.awaitGone("signal")
	portdtest.Equal(t, "the files left", len(must(os.ReadDir(dir))(t)), 0)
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
		"":                                       "--provider must be nginx or exec",
		"--provider exec":                        "needs a command",
		"--provider exec -- ./missing":           "./missing",
		"--provider exec --dir d -- true":        "only with --provider nginx",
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
