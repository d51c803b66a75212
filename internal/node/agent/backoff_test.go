package agent

import (
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestDelaysDoubleUntilAProcessLasts(t *testing.T) {
	var p crashBackoff
	now := time.Now()
	crashTogether := func(processes int, after time.Duration) time.Duration {
		startedAt := now
		now = now.Add(after)
		for range processes {
			p.failed(startedAt, now)
		}
		delay := p.delay(now)
		now = now.Add(delay)
		return delay / time.Second
	}
	var seconds []time.Duration
	for range 8 {
		seconds = append(seconds, crashTogether(10, time.Millisecond))
	}
	portdtest.Equal(t, "the delays", seconds, []time.Duration{1, 2, 4, 8, 16, 32, 60, 60})
	portdtest.Equal(t, "the delay after a late failure", crashTogether(1, 11*time.Second), 0)
	p.reset()
	portdtest.Equal(t, "the delay after one has lasted", crashTogether(1, 10*time.Second), 1)
}
