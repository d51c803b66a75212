package faults

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
)

const agentPause = 100 * time.Millisecond

// serverLabel carries a server's name once it is Ready, so that a claim can ask for that very server.
const serverLabel = "server"

// startSimulatedAgents gives each machine an agent, and one more to the nodes that come and go.
func (g *group) startSimulatedAgents() {
	for shard := range shards {
		g.startSimulatedAgent("node=" + machineOn(shard))
	}
	g.startSimulatedAgent("label=visiting=true")
}

// startSimulatedAgent does what portd agent does for the leases that match a query, without any process.
func (g *group) startSimulatedAgent(query string) {
	reported := map[string]bool{}
	g.start("the agent of "+query, func(v *visitor, _ context.Context) {
		time.Sleep(agentPause)
		for _, l := range v.listLeases(query) {
			set, name, isServer := serverOf(l)
			switch {
			case !isServer:
			case l.Stopping && strings.HasPrefix(set, briefSetPrefix): // portd must end these itself, after their stopGrace
			case l.Stopping:
				v.history.endServer(name)
				if v.readEnd(set, name) {
					ask[api.FreeResponse](v, http.MethodPost, "/v1/free", api.FreeRequest{Node: l.Node, ID: l.ID, Serial: &l.Serial})
				}
			case !reported[l.ID] && !g.isReserved(name):
				reported[l.ID] = v.reportStart(set, name)
			}
		}
	})
}

// reportStart returns false if it must be called again. Its repeats must not undo a claim.
func (v *visitor) reportStart(set, name string) (done bool) {
	change := api.ServerChange{State: api.ServerReady, Labels: api.Labels{serverLabel: name}}
	if xxhash.Sum64String(name)%10 == 0 {
		change.State = api.ServerUnhealthy
	}
	// A lease is granted before its server leaves Pending.
	_, o := ask[api.Server](v, http.MethodPost, serverPath(set, name), change, api.ErrConflict, api.ErrNotFound)
	v.history.noteIf("server_unhealthy", o.err == nil && change.State == api.ServerUnhealthy)
	return o.err == nil
}

func serverOf(l api.Lease) (set, name string, ok bool) {
	rest, ok := strings.CutPrefix(l.ID, api.SetPrefix)
	set, name, _ = strings.Cut(rest, "/")
	return set, name, ok
}

func serverPath(set, name string) string { return "/v1/sets/" + set + "/servers/" + name }
