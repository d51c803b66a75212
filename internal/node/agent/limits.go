package agent

import (
	"context"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/cgroup"
	"github.com/portd/portd/internal/retry"
)

// memoryPoll is how often the agent looks whether a part of a server has been killed for its memory.
const memoryPoll = 500 * time.Millisecond

// createCgroup returns a group that enforces limits, if this agent does that, and why it cannot.
func (s *server) createCgroup(limits api.Resources) (_ cgroup.Group, notEnforced string) {
	if s.Node.Resources == (api.Resources{}) {
		return nil, ""
	}
	group, err := s.cgroups.Create(s.name, cgroup.Limits(limits.Amounts()))
	if err != nil {
		notEnforced = err.Error()
	}
	return group, notEnforced
}

func (s *server) reportLimits(ctx context.Context, notEnforced string) {
	if notEnforced != "" {
		s.log.Warn("its limits are not enforced", "why", notEnforced)
		_ = s.report(ctx, api.ServerChange{LimitsNotEnforced: message(notEnforced)})
	}
}

// awaitOutOfMemory reports whether the kernel killed one of the group's processes before ctx
// ended. Under version 1 of cgroups, it lets the others run on.
func awaitOutOfMemory(ctx context.Context, group cgroup.Group) bool {
	for len(group) > 0 && retry.Sleep(ctx, memoryPoll) {
		if group.OutOfMemory() {
			return true
		}
	}
	return false
}

// removeCgroup returns once no process is left in the server's cgroups. The record names those of
// an agent that ran in another cgroup than this one.
func (s *server) removeCgroup(ctx context.Context) {
	stored, _ := s.state.record(s.name)
	if err := slices.Concat(stored.Cgroup, s.cgroups.Existing()[s.name]).Remove(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn("cannot remove its cgroup", "error", err)
	}
}
