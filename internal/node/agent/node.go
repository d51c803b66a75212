package agent

import (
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
	Sets         map[string]bool   `json:"sets"`
	Capacity     *int              `json:"capacity,omitzero"`
	Ranges       map[string]string `json:"ranges,omitempty"`
	Resources    api.Resources     `json:"resources,omitzero"`
	HeartbeatTTL api.Duration      `json:"heartbeatTTL"`
}

func (a *agent) register(ctx context.Context) error {
	n := a.Node
	patch, err := json.Marshal(registration{n.Address, n.Labels, map[string]bool{a.Set: true}, n.Capacity, n.Ranges, n.Resources, n.HeartbeatTTL})
	if err != nil {
		return err
	}
	n, err = a.Client.PatchNode(ctx, n.Name, patch)
	if err == nil && n.Address == "" {
		a.Log.Warn("the node has no address, so claims will show none; give --address")
	}
	return err
}

// sendHeartbeats keeps the node ready until ctx ends.
func (a *agent) sendHeartbeats(ctx context.Context) {
	interval := time.Duration(a.Node.HeartbeatTTL) / 3
	for ctx.Err() == nil {
		_ = a.retry(ctx, "send a heartbeat", func() error { return a.sendHeartbeat(ctx, interval) })
		retry.Sleep(ctx, interval)
	}
}

func (a *agent) sendHeartbeat(ctx context.Context, interval time.Duration) error {
	// A member that hangs must leave time to ask another.
	brief, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	answer, err := a.Client.HeartbeatFor(brief, a.Node.Name, a.Set)
	switch {
	case errors.Is(err, api.ErrNotFound):
		a.Log.Warn("the node is gone; registering it again")
		return a.register(ctx)
	case err == nil && answer.NeedsSync:
		return a.join(ctx)
	}
	return err
}
