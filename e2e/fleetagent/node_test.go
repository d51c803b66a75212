package fleetagent

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func (f *fleet) awaitNode(what string, holds func(api.Node) bool) {
	f.t.Helper()
	portdtest.Eventually(f.t, func() error {
		if n, err := f.Node(f.t.Context(), node); err != nil || !holds(n) {
			return fmt.Errorf("the node is not %s: %+v: %w", what, n, err)
		}
		return nil
	})
}

func TestRegistrationLeavesTheRestOfTheNode(t *testing.T) {
	f := newFleet(t)
	must(f.PutNode(t.Context(), api.Node{Name: node, Cordoned: true, Labels: api.Labels{"rack": "7"}, Sets: map[string]bool{"arena": true}}))(t)
	f.agent(play, "--capacity", "3", "--label", "zone=eu", "--range", "default=9000-9009", "--cpu", "1.5", "--memory", "2Gi")
	got := must(f.Node(t.Context(), node))(t)
	got.Status, got.Version = api.NodeStatus{}, ""
	portdtest.Equal(t, "the node", got, api.Node{
		Name: node, Address: "127.0.0.1", Ready: new(true), Cordoned: true, Capacity: new(3), HeartbeatTTL: api.Duration(time.Minute),
		Resources: api.Resources{CPU: "1.5", Memory: "2Gi"},
		Labels:    api.Labels{"rack": "7", "zone": "eu"}, Sets: map[string]bool{"arena": true, lobby: true}, Ranges: map[string]string{"default": "9000-9009"},
	})
}

func TestHeartbeatsKeepTheNodeReady(t *testing.T) {
	f := newFleet(t)
	agent := f.agent(play, "--heartbeat-ttl", "1s")
	agent.Signal(syscall.SIGSTOP)
	f.awaitNode("not ready", func(n api.Node) bool { return !n.Status.Ready })
	agent.Signal(syscall.SIGCONT)
	f.awaitNode("ready", func(n api.Node) bool { return n.Status.Ready })

	must(f.DeleteNode(t.Context(), node))(t)
	f.awaitNode("registered again", func(n api.Node) bool { return n.Sets[lobby] })
}

func TestHeartbeatsCountOnlyForTheAgentsOwnSet(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	agent := f.agent(play, "--heartbeat-ttl", "2s")
	f.agent(play, "--heartbeat-ttl", "2s", "--set", "arena")
	f.await(lobby, 1, api.ServerReady)
	agent.Kill()
	f.await(lobby, 0, api.ServerReady)
	f.awaitNode("ready", func(n api.Node) bool { return n.Status.Ready })
}

func TestAgentShortensNoTTLThatAnotherSetsAgentGoesBy(t *testing.T) {
	f := newFleet(t)
	ttl := func() time.Duration { return time.Duration(must(f.Node(t.Context(), node))(t).HeartbeatTTL) }
	f.agent(play, "--heartbeat-ttl", "2m").Stop()
	f.agent(play, "--heartbeat-ttl", "1m")
	portdtest.Equal(t, "the TTL of a node with one set", ttl(), time.Minute)
	f.agent(play, "--heartbeat-ttl", "5s", "--set", "arena").WaitLog("keeps its longer heartbeatTTL")
	portdtest.Equal(t, "the TTL after a shorter one", ttl(), time.Minute)
	f.agent(play, "--heartbeat-ttl", "3m", "--set", "duel")
	portdtest.Equal(t, "the TTL after a longer one", ttl(), 3*time.Minute)
}

func TestIdleAgentHasTwoWatchesHoweverManyServers(t *testing.T) {
	f := newFleet(t)
	f.put(portless(6))
	reports := f.overhear()
	f.agent("exec sleep 600", "--addr", reports.addr)
	f.await(lobby, 6, api.ServerReady)
	portdtest.Eventually(t, func() error {
		if open := reports.open.Load(); open != 2 {
			return fmt.Errorf("%d requests are open", open)
		}
		return nil
	})
}

func TestCapacityBoundsTheServers(t *testing.T) {
	f := newFleet(t)
	f.agent(play, "--capacity", "2")
	f.put(gameSet(lobby, 3))
	f.await(lobby, 2, api.ServerReady)
	f.await(lobby, 1, api.ServerPending)
}

func TestAgentsOfTwoSetsShareANode(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 2))
	f.put(gameSet("lobby-b", 2))
	f.agent(`echo a > "$PORTD_SERVER.agent"; ` + play)
	f.agent(`echo b > "$PORTD_SERVER.agent"; `+play, "--set", "lobby-b")
	bystander := must(f.member.Allocate(node, "bystander", api.Port{HostPort: 1}))(t)
	for set, agent := range map[string]string{lobby: "a", "lobby-b": "b"} {
		for _, s := range f.await(set, 2, api.ServerReady) {
			portdtest.Equal(t, "the agent of "+s.Name, f.file(s.Name+".agent"), agent)
		}
	}
	f.portd("delete", "set", lobby, "--wait", "1m")
	wantAnswer(t, f.await("lobby-b", 2, api.ServerReady)...)
	portdtest.Equal(t, "the bystander's holder", must(f.Port(t.Context(), node, 1))(t).Holders[0].Holder, bystander.ID)
}

func TestAgentRefusesToBegin(t *testing.T) {
	f := newFleet(t)
	f.agent(play)
	f.touch("file")
	for says, flags := range map[string][]string{
		"another agent runs the set lobby": {"--set", lobby},
		"--state-dir":                      {"--set", "b", "--state-dir", "file"},
		"nowhere":                          {"--set", "b", "--range", "nowhere=" + strconv.Itoa(f.ports[0])},
	} {
		exit := f.start(append(append([]string{"agent", "--node", node}, flags...), "true")...).Wait()
		portdtest.Equal(t, "the status", exit.Code, 1)
		portdtest.Contains(t, exit.Stderr, says)
	}
}

func TestAgentRefusesBadFlags(t *testing.T) {
	t.Parallel()
	for flag, says := range map[string]string{"--pass-env=[": "glob", "--on-claim=./none": "--on-claim", "--cpu=many": "cores", "--memory=1GB": "512Mi", "--memory=512m": "write Mi"} {
		exit := portdtest.Run(t, "agent", "--addr", portdtest.Loopback(portdtest.ReservePort(t)), "--set", lobby, flag, "true")
		portdtest.Equal(t, "the status", exit.Code, 2)
		portdtest.Contains(t, exit.Stderr, says)
	}
}

func TestAgentWaitsForPortd(t *testing.T) {
	f := newFleet(t)
	f.member.Kill()
	agent := f.start("agent", "--node", node, "--set", lobby, "true")
	agent.WaitLog("cannot register the node")
	f.member.Restart()
	agent.WaitLog("has no address", "the agent is running")
}
