package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// registration is a merge patch of a node. Fields that it leaves out, such as a cordon or the
// sets of other agents, stay as they are.
type registration struct {
	Address      string            `json:"address,omitzero"`
	Labels       api.Labels        `json:"labels,omitempty"`
	Sets         map[string]bool   `json:"sets,omitempty"`
	Capacity     *int              `json:"capacity,omitzero"`
	Ranges       map[string]string `json:"ranges,omitempty"`
	Resources    api.Resources     `json:"resources,omitzero"`
	HeartbeatTTL api.Duration      `json:"heartbeatTTL,omitzero"`
}

func (a *agent) register(ctx context.Context) error {
	present, err := a.Client.Node(ctx, a.Node.Name)
	if err != nil && !errors.Is(err, api.ErrNotFound) {
		return err
	}
	n := a.Node
	request := registration{n.Address, n.Labels, map[string]bool{a.Set: true}, n.Capacity, n.Ranges, n.Resources, a.ttlToRegister(present)}
	n, err = a.patchNode(ctx, request)
	for err != nil && a.doWithout(&request, api.AsError(err), present) {
		n, err = a.patchNode(ctx, request)
	}
	if err != nil {
		return err
	}
	a.nodeTTL.Store(int64(n.HeartbeatTTL))
	if n.Address == "" {
		a.Log.Warn("the node has no address, so claims will show none; give --address")
	}
	return nil
}

func (a *agent) patchNode(ctx context.Context, request registration) (api.Node, error) {
	patch, err := json.Marshal(request)
	if err != nil {
		return api.Node{}, err
	}
	return a.Client.PatchNode(ctx, a.Node.Name, patch)
}

// doWithout takes out of a registration what a team's token was refused, if the agent can run
// without it. It reports whether it did.
func (a *agent) doWithout(request *registration, refusal *api.Error, present api.Node) bool {
	switch {
	case refusal.Code != api.ErrForbidden:
		return false
	case refusal.Field == "heartbeatTTL" && request.HeartbeatTTL != 0:
		a.Log.Warn("the node keeps its heartbeatTTL, as a team's token may not change it", "heartbeatTTL", time.Duration(present.HeartbeatTTL))
		request.HeartbeatTTL = 0
		return true
	case refusal.Field == "sets" && request.Sets != nil && present.Sets == nil && present.Name != "" && !present.Status.Unregistered:
		request.Sets = nil // the node takes the servers of any set
		return true
	}
	return false
}

// heartbeatTTL returns the one that paces the heartbeats: the agent's own, or the node's if that is shorter.
func (a *agent) heartbeatTTL() time.Duration {
	own := time.Duration(a.Node.HeartbeatTTL)
	return min(own, cmp.Or(time.Duration(a.nodeTTL.Load()), own))
}

// ttlToRegister does not shorten the TTL of a node that has other sets. Their agents pace their
// heartbeats by their own TTL, so their servers would lapse again and again.
func (a *agent) ttlToRegister(present api.Node) api.Duration {
	for set, member := range present.Sets {
		if member && set != a.Set && present.HeartbeatTTL > a.Node.HeartbeatTTL {
			a.Log.Warn("the node keeps its longer heartbeatTTL, as another set's agent may need it; once none does, change it with portd apply",
				"heartbeatTTL", time.Duration(present.HeartbeatTTL), "set", set)
			return present.HeartbeatTTL
		}
	}
	return a.Node.HeartbeatTTL
}

// sendHeartbeats keeps the node ready until ctx ends.
func (a *agent) sendHeartbeats(ctx context.Context) {
	for ctx.Err() == nil {
		interval := a.heartbeatTTL() / 3
		_ = a.retry(ctx, "send a heartbeat", func() error { return a.sendHeartbeat(ctx, interval) })
		retry.Sleep(ctx, interval)
	}
}

func (a *agent) sendHeartbeat(ctx context.Context, interval time.Duration) error {
	// A member that hangs must leave time to ask another.
	answer, err := a.heartbeat(ctx, interval)
	switch {
	case errors.Is(err, api.ErrNotFound):
		a.Log.Warn("the node is gone; registering it again")
		return a.register(ctx)
	// Another agent, or an operator, may have ended the need for a sync before this one saw it.
	case err == nil && (answer.NeedsSync || answer.Cluster != "" && answer.Cluster != *a.cluster.Load()):
		return a.join(ctx)
	}
	return err
}

// heartbeat sends one heartbeat, which has timeout for its answer. If the node may have lapsed, that
// lets claims have its servers again, so portd must first learn which of them have died meanwhile.
func (a *agent) heartbeat(ctx context.Context, timeout time.Duration) (api.HeartbeatResponse, error) {
	// Half the TTL is more than the usual pause, and leaves this heartbeat time to arrive.
	if time.Since(time.Unix(0, a.heardAt.Load())) > a.heartbeatTTL()/2 {
		if err := a.reportDead(ctx); err != nil {
			return api.HeartbeatResponse{}, err
		}
	}
	sentAt := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := a.Client.HeartbeatFor(ctx, a.Node.Name, a.Set)
	if err == nil {
		a.heardAt.Store(sentAt.UnixNano())
	}
	return answer, err
}

// reportDead reports the servers whose processes have ended unasked. Each server's goroutine does
// so too, in its own time, and adds the output.
func (a *agent) reportDead(ctx context.Context) error {
	names, _ := a.state.servers() // a directory that cannot be read must not silence the agent
	for _, name := range names {
		stored, _ := a.state.record(name)
		dir := a.state.supervisorDir(name)
		// The supervisor of a server that has yet to serve may be just starting.
		// This is asked before the exit, or a process that ends between the two would seem missing.
		mayRun := !stored.State.Serving() || dir.Running()
		e, err := dir.Exit()
		missing := err != nil
		if missing {
			e.At = time.Now()
		}
		if stored.State == api.ServerShutdown || missing && mayRun {
			continue
		}
		end := describe(stored, exit{e, missing})
		if askedToEnd(dir) {
			end = api.ServerChange{State: api.ServerShutdown}
		}
		_, err = a.Client.ChangeServer(ctx, a.Set, name, end)
		if err != nil && !isRefusal(err) {
			return err
		}
	}
	return nil
}
