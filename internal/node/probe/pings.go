package probe

import (
	"context"
	"fmt"
	"time"
)

// AwaitPings is [Monitor.Run] for a server that sends pings: each period without one is a failure,
// whether or not the server is up. Periods count from the last ping. It uses neither Check, Serving nor Passed.
func (m Monitor) AwaitPings(ctx context.Context, pings <-chan struct{}) {
	var contactLost bool
	var failures int
	for due := time.Now().Add(m.Period); ; {
		select {
		case <-ctx.Done():
			return
		case <-pings:
			contactLost, failures, due = false, 0, time.Now().Add(m.Period)
			continue
		case <-time.After(time.Until(due)):
		}
		stoodStill := time.Since(due) > standstill
		due = time.Now().Add(m.Period)
		switch {
		case stoodStill:
		case !m.InContact(ctx):
			contactLost = true
		case contactLost:
			// This period may have begun before portd was back.
			contactLost = false
		case len(pings) == 0:
			if failures++; failures >= m.Threshold {
				m.Failed(fmt.Errorf("it has sent no health ping for %v", time.Duration(failures)*m.Period))
			}
		}
	}
}
