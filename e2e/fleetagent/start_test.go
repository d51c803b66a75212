package fleetagent

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestCommandIsToldItsPortsAndServer(t *testing.T) {
	f := newFleet(t)
	set := gameSet(lobby, 1)
	set.Template.Ports = []api.Port{{Name: "game", Protocol: api.TCPUDP}, {Name: "web-ui"}}
	f.put(set)
	f.agent(`echo $PORT $PORT_GAME $PORT_WEB_UI {web-ui} $PORTD_SET $PORTD_SERVER $PORTD_ADDR > told; ` + play)

	s := f.await(lobby, 1, api.ServerReady)[0]
	game, web := s.Ports[0].HostPort, s.Ports[2].HostPort
	portdtest.Equal(t, "what it was told", f.file("told"), fmt.Sprintf("%d %d %d %d lobby %s %s", game, game, web, web, s.Name, f.member.Addr))
	portdtest.Contains(t, f.file("portd-agent/n1/lobby/logs/"+s.Name), s.Name+" listens on")
	wantAnswer(t, f.claim())
}

func TestServerIsReadyOnceItsFirstPortIsBound(t *testing.T) {
	f := newFleet(t)
	set := gameSet(lobby, 2)
	set.Template.Ports = append(set.Template.Ports, api.Port{Name: "voice", Protocol: api.UDP})
	f.put(set)
	f.agent(`"$EXAMPLES/gameserver" -listen 127.0.0.1:{voice} & ` + awaitFile("$PORTD_SERVER.go") + play)
	servers := f.await(lobby, 2, api.ServerStarting)
	late, early := servers[0], servers[1]
	f.file("portd-agent/n1/lobby/logs/" + late.Name) // its second port is bound

	f.touch(early.Name + ".go")
	f.await(lobby, 1, api.ServerReady)
	portdtest.Equal(t, "the state of the late one", f.stateOf(late), api.ServerStarting)
	f.touch(late.Name + ".go")
	f.await(lobby, 2, api.ServerReady)
}

func TestServerWithoutPortsIsReadyOnceItRuns(t *testing.T) {
	f := newFleet(t)
	f.put(api.Set{Name: lobby, Replicas: new(1), Template: &api.Template{}})
	f.agent("exec sleep 600")
	f.await(lobby, 1, api.ServerReady)
}

func TestReadyCanBeLeftToTheProcess(t *testing.T) {
	portdtest.Program(t, "curl")
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	f.agent(`[ -e report ] && curl -s "$PORTD_ADDR/v1/sets/$PORTD_SET/servers/$PORTD_SERVER" -d '{"state":"Ready"}' > /dev/null; `+play, "--ready=self")
	silent := f.await(lobby, 1, api.ServerStarting)[0]
	f.file("portd-agent/n1/lobby/logs/" + silent.Name) // it is bound

	f.touch("report")
	f.scale(2)
	if ready := f.await(lobby, 1, api.ServerReady)[0]; ready.Name == silent.Name || f.stateOf(silent) != api.ServerStarting {
		t.Errorf("%s is Ready, and never said so", silent.Name)
	}
}

func TestCommandThatCannotStartIsAnError(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	agent := f.agentOf([]string{"./no-such-game"})
	s := f.await(lobby, 1, api.ServerError)[0]
	agent.WaitLog("no-such-game: no such file", "delay=1s")
	f.scale(0)
	f.awaitGone(s)
}

func TestPortOfAnotherProcessDoesNotPassForReady(t *testing.T) {
	f := newFleet(t)
	squatter := must(net.ListenPacket("udp", portdtest.Loopback(f.ports[0])))(t)
	defer squatter.Close()
	f.agent("exec sleep 600")
	f.put(gameSet(lobby, 1))
	s := f.await(lobby, 1, api.ServerError)[0]
	f.scale(0)
	f.awaitGone(s)
	portdtest.Equal(t, "the port", must(f.Port(t.Context(), node, f.ports[0]))(t).State, api.PortBusy)
}

func TestCrashingCommandIsStartedEverLater(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	agent := f.agent("date +%s%N >> starts; [ -e mended ] || exit 3; " + play)
	agent.WaitLog("status=3", "delay=1s", "delay=2s", "delay=4s")
	f.touch("mended")
	f.await(lobby, 1, api.ServerReady)
	agent.Stop()

	// The times are the command's own, as the agent may log a start after the exit.
	var starts []time.Time
	for nanoseconds := range strings.FieldsSeq(f.file("starts")) {
		starts = append(starts, time.Unix(0, must(strconv.ParseInt(nanoseconds, 10, 64))(t)))
	}
	portdtest.Equal(t, "the starts", len(starts), strings.Count(agent.Log(), "status=3")+1)
	for i := range starts[1:] {
		if gap, least := starts[i+1].Sub(starts[i]), time.Second<<i; gap < least {
			t.Errorf("start %d came %v after the one before, want at least %v", i+2, gap, least)
		}
	}
}
