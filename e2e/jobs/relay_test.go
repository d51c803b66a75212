package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const voiceRange = "--range=voice=20000-29999"

// relay is the example agent on the node n1.
type relay struct {
	*portdtest.Process
	t       *testing.T
	member  *portdtest.Member
	command portdtest.Command
	signals *portdtest.Client
	calls   string
}

var buildRelay = sync.OnceValues(func() (string, error) { return portdtest.Build("./examples/relayagent") })

func newRelay(t *testing.T, ttl string) *relay {
	return newRelayOf(t, portdtest.Serve(t, voiceRange), ttl)
}

func newRelayOf(t *testing.T, m *portdtest.Member, ttl string, env ...string) *relay {
	program, addr := must(buildRelay())(t), portdtest.Loopback(portdtest.ReservePort(t))
	r := &relay{t: t, member: m, signals: portdtest.NewClient(t, addr), calls: t.TempDir()}
	r.command = portdtest.Command{Program: program, Args: []string{"-listen", addr, "-calls", r.calls, "-ttl", ttl}, Env: append(environmentOf(t, m), env...)}
	r.start()
	return r
}

func (r *relay) start() {
	r.Process = r.command.Start(r.t)
	portdtest.Eventually(r.t, func() error { return r.signal(http.MethodDelete, "none") })
}

func (r *relay) signal(method, call string) error {
	response, err := r.signals.Send(method, "/calls/"+call, "")
	if err == nil && response.Status != http.StatusOK {
		err = errors.New(response.Body)
	}
	return err
}

// agrees returns nil if portd has exactly the calls in progress.
func (r *relay) agrees() error {
	describe := func(lease api.Lease) string { return fmt.Sprintln(lease.ID, lease.Serial, lease.Ports[0].HostPort) }
	held, running := map[string]bool{}, map[string]bool{}
	for _, lease := range must(r.member.Leases("label=app=relay"))(r.t) {
		held[describe(lease)] = true
	}
	for _, path := range must(filepath.Glob(r.calls + "/*.json"))(r.t) {
		var lease api.Lease
		if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &lease) != nil {
			return fmt.Errorf("cannot read %s (%w)", path, err)
		}
		running[describe(lease)] = true
	}
	if fmt.Sprint(held) != fmt.Sprint(running) {
		return fmt.Errorf("portd has %v, and the relay %v", held, running)
	}
	return nil
}

// killUnderCalls begins calls and ends every second one, and kills the agent in the midst of that.
func (r *relay) killUnderCalls(round int) {
	var done atomic.Int64
	var callers errgroup.Group
	for caller := range 4 {
		callers.Go(func() (err error) {
			for i := 0; err == nil; i++ {
				call := fmt.Sprintf("%d-%d-%d", round, caller, i)
				if err = r.signal(http.MethodPut, call); err == nil && i%2 == 0 {
					err = r.signal(http.MethodDelete, call)
				}
				done.Add(1)
			}
			return err
		})
	}
	portdtest.Eventually(r.t, func() error {
		if done.Load() < 12 {
			return errors.New("too few calls have been made")
		}
		return nil
	})
	r.Kill()
	portdtest.Fails(r.t, callers.Wait(), nil)
}

func TestRelayAgentAgreesWithPortdAfterKills(t *testing.T) {
	t.Parallel()
	r := newRelay(t, "1h")
	neighbour := must(r.member.Allocate("n1", "exporter", api.Port{Range: "voice"}))(t)
	for round := range 8 {
		r.killUnderCalls(round)
		// This is what a kill between an allocate and its being saved leaves behind.
		orphan := api.AllocateRequest{Node: "n1", ID: fmt.Sprint("relay/orphan-", round), Labels: api.Labels{"app": "relay"}, Ports: []api.Port{{}}}
		must(r.member.AllocateWith(orphan))(t)
		r.start()
		portdtest.NoError(t, r.agrees())
	}
	portdtest.Equal(t, "the neighbour's lease", must(r.member.Leases("id=exporter"))(t), []api.Lease{neighbour})
}

func TestRelayAgentRecoversLeasesThatHaveEnded(t *testing.T) {
	t.Parallel()
	r := newRelay(t, "3s")
	portOf := func(call string) int {
		return must(strconv.Atoi(strings.TrimSpace(must(r.signals.Send(http.MethodPut, "/calls/"+call, ""))(t).Body)))(t)
	}
	kept, taken := portOf("kept"), portOf("taken")
	r.Freeze()
	awaitNoLeases(t, r.member)
	must(r.member.Allocate("n1", "other", api.Port{Protocol: api.UDP, HostPort: taken}))(t)
	r.Signal(syscall.SIGCONT)

	r.WaitLog("dropping relay/taken")
	portdtest.Eventually(t, r.agrees)
	portdtest.Equal(t, "the port of the call that went on", portOf("kept"), kept)
}

func TestRelayAgentTrustsTheCertificateFromKeygen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	portdtest.Equal(t, "the status of keygen", portdtest.Run(t, "keygen", "--api", "localhost", "--out", dir).Code, 0)
	m := portdtest.NewMember(t, voiceRange, "--tls-cert", dir+"/api.pem", "--tls-key", dir+"/api.key")
	m.Start()
	r := newRelayOf(t, m, "1h", "PORTD_CA_CERT="+dir+"/api.pem")
	portdtest.NoError(t, r.signal(http.MethodPut, "a"))
}
