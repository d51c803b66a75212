package agent

import (
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestDelaysDoubleUntilAProcessLasts(t *testing.T) {
	var p crashBackoff
	broken, now := programID{Revision: 1}, time.Now()
	crashTogether := func(processes int, after time.Duration) time.Duration {
		startedAt := now
		now = now.Add(after)
		for range processes {
			p.failed(broken, startedAt, now)
		}
		delay := p.delay(broken, now)
		portdtest.Equal(t, "the delay of another revision", p.delay(programID{Revision: 2}, now), 0)
		now = now.Add(delay)
		return delay / time.Second
	}
	var seconds []time.Duration
	for range 8 {
		seconds = append(seconds, crashTogether(10, time.Millisecond))
	}
	portdtest.Equal(t, "the delays", seconds, []time.Duration{1, 2, 4, 8, 16, 32, 60, 60})
	portdtest.Equal(t, "the delay after a late failure", crashTogether(1, 11*time.Second), 0)
	p.reset(broken)
	portdtest.Equal(t, "the delay after one has lasted", crashTogether(1, 10*time.Second), 1)

	now = now.Add(2 * forgetDelayAfter)
	p.failed(programID{Revision: 2}, now, now)
	portdtest.Equal(t, "the delays that are kept", len(p.delays), 1)
}
