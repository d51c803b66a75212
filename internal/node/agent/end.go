package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/serverlog"
)

// lookTimeout bounds a read of a server that only refines how its end is reported.
const lookTimeout = 2 * time.Second

// endOf logs how a process has ended, delays the next start if need be, and returns the report.
func (s *server) endOf(ctx context.Context, stored record, e exit) api.ServerChange {
	if e.missing || e.Status != 0 {
		s.checkUnbound()
	}
	end := describe(stored, e)
	stopped := stored.State == api.ServerShutdown
	switch {
	case stopped && end.Reason != api.ReasonOutOfMemory:
		// portd has its own reason, and the status is most likely that of the agent's signal.
		end = api.ServerChange{ExitCode: end.ExitCode, Uptime: end.Uptime}
	case end.State == api.ServerShutdown:
		s.log.Info("the server has ended")
	case e.missing:
		s.log.Warn("its process is missing")
	default:
		s.log.Warn("the server has failed", "status", e.Status, "reason", end.Reason, "output", s.state.logPath(s.name))
	}

	early := !stored.Claimed && e.At.Sub(stored.StartedAt) <= stableAfter
	view := s.view.Now()
	if !view.State.Ended() && (early || stopped) {
		view = s.look(ctx)
	}
	if early && view.State != api.ServerAllocated && view.Claim == nil && !s.wasAskedToEnd(view, stopped) {
		s.delayStarts(stored.Program, stored.StartedAt, e.At)
	}
	if end.State == api.ServerUnhealthy || showsFailure(view) {
		s.failed.Store(true)
	}
	end.Output = s.output()
	return end
}

// wasAskedToEnd tells a stop by portd or an operator from a process's own end. A process may
// report that itself, so that it has ended in portd, or is even being stopped, before it exits.
func (s *server) wasAskedToEnd(view api.Server, stopped bool) bool {
	ownEnds := []api.ServerReason{api.ReasonRequested, api.ReasonExited, api.ReasonCrashed, api.ReasonOutOfMemory, api.ReasonStartFailed}
	if slices.Contains(ownEnds, view.Reason) {
		return stopped && !s.failed.Load() && !showsFailure(view)
	}
	return stopped || view.State.Ended()
}

// describe returns the report of an exit that nobody asked for.
func describe(stored record, e exit) api.ServerChange {
	end := missingProcess()
	if !e.missing {
		end.ExitCode, end.Message = &e.Status, describeStatus(e.Status)
	}
	switch {
	case stored.Cgroup.OutOfMemory():
		end.Reason, end.Message = api.ReasonOutOfMemory, "the kernel killed its process for using too much memory"
	case !e.missing && e.Status == 0:
		end.State, end.Reason = api.ServerShutdown, api.ReasonExited
	}
	end.Uptime = stored.uptime(e.At)
	return end
}

func missingProcess() api.ServerChange {
	const why = "its process is missing: its machine has restarted, its supervisor was killed, or the agent's state was lost"
	return api.ServerChange{State: api.ServerUnhealthy, Reason: api.ReasonCrashed, Message: why}
}

func describeStatus(status int) string {
	const firstSignal, lastSignal = 128 + 1, 128 + 31
	text := fmt.Sprintf("its process exited with the status %d", status)
	if firstSignal <= status && status <= lastSignal {
		text += fmt.Sprintf(", as after the signal %d (%v)", status-128, syscall.Signal(status-128))
	}
	return text
}

// showsFailure reports whether portd says that a server did not end in good order.
func showsFailure(view api.Server) bool {
	failures := []api.ServerReason{api.ReasonCrashed, api.ReasonOutOfMemory, api.ReasonHealthCheckFailed, api.ReasonStartFailed, api.ReasonStartTimeout}
	failedState := view.State == api.ServerError || view.State == api.ServerUnhealthy
	return failedState || slices.Contains(failures, view.Reason)
}

// look reads the server, as its view may not yet show a claim or a stop that came just before
// its exit. If portd does not answer, the view must do.
func (s *server) look(ctx context.Context) api.Server {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	view, err := s.Client.Server(ctx, s.Set, s.name)
	if err != nil {
		return s.view.Now()
	}
	return view
}

// output returns the end of the log, if the server has failed and that may be reported.
func (s *server) output() string {
	if !s.failed.Load() || s.HideOutput {
		return ""
	}
	return serverlog.Tail(s.state.logPath(s.name), api.MaxOutputBytes)
}

// reportEnd returns portd's refusal. A server that is past the report's state still gets the rest of it.
func (s *server) reportEnd(ctx context.Context, end api.ServerChange) error {
	if end.State != "" {
		if err := s.report(ctx, end); !errors.Is(err, api.ErrConflict) {
			return err
		}
		end.State = ""
	}
	if !end.ExplainsEnd() {
		return nil
	}
	return s.report(ctx, end)
}

// message cuts a text to fit in a report.
func message(text string) string {
	text = strings.ReplaceAll(text, "\n", "; ")
	return strings.ToValidUTF8(text[:min(len(text), api.MaxMessageBytes)], "")
}
