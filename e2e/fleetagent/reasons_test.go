package fleetagent

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/serverlog"
	"github.com/portd/portd/internal/portdtest"
)

// end is why a server says that it has ended.
type end struct {
	Reason   api.ServerReason
	ExitCode *int
	Output   string
}

func (f *fleet) wantEnd(s api.Server, want end) {
	f.t.Helper()
	s = f.ended(s)
	portdtest.Equal(f.t, "the end", end{s.Reason, s.ExitCode, s.Output}, want)
}

// exitOnCue is a script that exits with the status which the test writes to the file SERVER.exit.
const exitOnCue = `until [ -s $PORTD_SERVER.exit ]; do sleep 0.05; done; exit $(cat $PORTD_SERVER.exit)`

func (f *fleet) exitWith(s api.Server, status int) {
	portdtest.NoError(f.t, os.WriteFile(filepath.Join(f.dir, s.Name+".exit"), fmt.Append(nil, status), 0o600))
}

func portless(replicas int) api.Set {
	return api.Set{Name: lobby, Replicas: &replicas, Template: &api.Template{}}
}

func TestEndsSayWhy(t *testing.T) {
	f := newFleet(t)
	f.put(portless(4))
	reports := f.overhear()
	f.agent(`printf '%03000d\377last\n' 0; echo > $PORTD_SERVER.wrote; `+exitOnCue, "--addr", reports.addr)
	s := f.await(lobby, 4, api.ServerReady)
	for _, s := range s {
		f.file(s.Name + ".wrote")
	}
	output := strings.Repeat("0", api.MaxOutputBytes-len("\uFFFDlast\n")) + "\uFFFDlast\n"

	f.exitWith(s[0], 0)
	f.exitWith(s[1], 3)
	f.kill(s[2])
	f.wantEnd(s[0], end{api.ReasonExited, new(0), ""})
	f.wantEnd(s[1], end{api.ReasonCrashed, new(3), output})
	f.wantEnd(s[2], end{api.ReasonCrashed, new(137), output})
	f.scale(0)
	f.wantEnd(s[3], end{api.ReasonScaledDown, new(143), ""})
	for _, s := range s {
		portdtest.Equal(t, "the reports with an uptime", reports.withUptime(s), 2)
	}

	f.portd("delete", "set", lobby, "--wait", "1m")
	portdtest.Contains(t, f.portd("get", "server", s[1].Name), " Crashed ")
	elsewhere := f.portd("logs", s[1].Name, "--state-dir", "none")
	portdtest.Contains(t, elsewhere, output, "node n1 (127.0.0.1)")
	f.member.Kill()
	portdtest.Equal(t, "the log", f.portd("logs", lobby+"/"+s[1].Name), strings.Repeat("0", 3000)+"\xfflast\n")
}

func TestOutputCanBeKeptOnTheMachine(t *testing.T) {
	f := newFleet(t)
	f.put(portless(1))
	f.agent("echo secret; "+exitOnCue, "--report-output=false")
	s := f.await(lobby, 1, api.ServerReady)[0]
	f.exitWith(s, 1)
	f.wantEnd(s, end{api.ReasonCrashed, new(1), ""})
}

func TestServerThatTimesOutShowsItsOutput(t *testing.T) {
	f := newFleet(t)
	set := gameSet(lobby, 1)
	f.put(set)
	f.agent("echo loading; echo > wrote; exec sleep 600")
	s := f.await(lobby, 1, api.ServerStarting)[0]
	f.file("wrote")
	must(f.ChangeServer(t.Context(), lobby, s.Name, api.ServerChange{State: api.ServerError, Reason: api.ReasonStartTimeout}))(t)
	f.scale(0)
	f.wantEnd(s, end{api.ReasonStartTimeout, new(143), "loading\n"})
}

func TestLogRotatesWithoutAnAgentAndCanBeFollowed(t *testing.T) {
	f := newFleet(t)
	f.put(portless(1))
	agent := f.agent("echo first; " + awaitFile("go") + "head -c 11000000 /dev/zero; echo last")
	s := f.await(lobby, 1, api.ServerReady)[0]
	agent.Kill()
	follower := f.start("logs", "-f", s.Name)
	f.touch("go")

	exit := follower.Wait()
	portdtest.Equal(t, "the status and size", []int{exit.Code, len(exit.Stdout)}, []int{0, 11_000_011})
	portdtest.Equal(t, "the text", strings.ReplaceAll(exit.Stdout, "\x00", ""), "first\nlast\n")
	for _, part := range []string{s.Name, s.Name + ".1"} {
		if size := must(os.Stat(filepath.Join(f.dir, "portd-agent/n1/lobby/logs", part)))(t).Size(); size > serverlog.MaxBytes {
			t.Errorf("%s has %d bytes", part, size)
		}
	}
}

func TestServerFileAndOnClaim(t *testing.T) {
	f := newFleet(t)
	set := gameSet(lobby, 1)
	set.Template.Env = map[string]string{"MODE": "duel"}
	f.put(set)
	hook := f.script("hook", `echo "$PORTD_SERVER $PORT $MODE $(grep -o 'match-[0-9]' "$PORTD_SERVER_FILE")" >> claims`)
	script := `cp "$PORTD_SERVER_FILE" first; echo "$PORTD_SERVER_FILE" > path; ` + play
	agent := f.agent(script, "--on-claim", hook, "--pass-env", "MODE")
	s := f.await(lobby, 1, api.ServerReady)[0]
	portdtest.Contains(t, f.file("first"), s.Name, `"Starting"`)

	var want []string
	claim := func(id string) {
		want = append(want, fmt.Sprint(s.Name, " ", s.Ports[0].HostPort, " duel ", id))
		must(f.Claim(t.Context(), api.ClaimRequest{Sets: []string{lobby}, ID: id}))(t)
	}
	change := func(change api.ServerChange) {
		now := must(f.ChangeServer(t.Context(), lobby, s.Name, change))(t)
		portdtest.Eventually(t, func() error {
			var inFile api.Server
			portdtest.NoError(t, json.Unmarshal(must(os.ReadFile(f.file("path")))(t), &inFile))
			if inFile.Version != now.Version {
				return fmt.Errorf("the file has %+v, want %+v", inFile, now)
			}
			return nil
		})
	}
	awaitRuns := func() {
		portdtest.Eventually(t, func() error {
			if got := f.file("claims"); got != strings.Join(want, "\n") {
				return fmt.Errorf("the runs were %q, want %q", got, want)
			}
			return nil
		})
	}

	claim("match-1")
	awaitRuns()
	agent.WaitLog(`msg="the server is claimed" server=` + s.Name + " claim=match-1")
	awaitRecord(agent, s)
	// Neither another change nor the next agent repeats the run.
	agent.Kill()
	agent = f.agent(script, "--on-claim", hook)
	change(api.ServerChange{Labels: api.Labels{"round": "2"}})
	change(api.ServerChange{State: api.ServerReady, IfVersion: must(f.Server(t.Context(), lobby, s.Name))(t).Version})

	// A claim is not lost for want of an agent.
	agent.Kill()
	claim("match-2")
	f.agent(script, "--on-claim", hook)
	awaitRuns()
}

func TestMatchIsTakenBackWhenItsAgentReturns(t *testing.T) {
	// In each case, the set gives the server up while its agent is away.
	for name, c := range map[string]struct{ claimWhileAway, leaseEnds bool }{
		"its lease is stopping": {}, "its lease has gone": {leaseEnds: true}, "the agent never saw the claim": {claimWhileAway: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			set := withGrace(gameSet(lobby, 1), time.Hour)
			if c.leaseEnds {
				set = withGrace(set, time.Second)
			}
			set.LostAfter = api.Duration(time.Second)
			f.put(set)
			agent := f.agent(play)
			agent.WaitLog("the server is Ready")
			if c.claimWhileAway {
				agent.Kill()
			}
			s := f.claim()
			if !c.claimWhileAway {
				awaitRecord(agent, s)
				agent.Signal(syscall.SIGSTOP)
			}
			must(f.PatchNode(t.Context(), node, []byte(`{"heartbeatTTL":"1s"}`)))(t)
			f.awaitServer(s, "lost", func(s api.Server) bool { return s.Reason == api.ReasonNodeLost && c.leaseEnds != s.RemovedAt.IsZero() })

			must(f.PatchNode(t.Context(), node, []byte(`{"heartbeatTTL":"1m"}`)))(t)
			must(f.Heartbeat(t.Context(), node))(t)
			if c.claimWhileAway {
				agent = f.agent(play)
			}
			agent.Signal(syscall.SIGCONT)
			back := f.awaitServer(s, "back", func(s api.Server) bool { return s.State == api.ServerAllocated })
			portdtest.Equal(t, "its claim", back.Claim, s.Claim)
			wantAnswer(t, s)
			portdtest.Equal(t, "the stops", strings.Count(agent.Log(), `stopping the server" server=`+s.Name), 0)

			// An ordinary stop works as before.
			f.portd("delete", "server", s.Name)
			f.awaitGone(s)
			portdtest.Equal(t, "it is alive", isAlive(f.pidOf(s)), false)
		})
	}
}
