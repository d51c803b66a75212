package serverset

import (
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestBackgroundWorkRestsByItsShareButNotForLong(t *testing.T) {
	portdtest.Equal(t, "the rest after all of a batch", restAfter(2*time.Millisecond, 0, yieldingBytes), 8*time.Millisecond)
	portdtest.Equal(t, "the rest after half of a batch", restAfter(2*time.Millisecond, yieldingBytes, yieldingBytes), 4*time.Millisecond)
	portdtest.Equal(t, "the rest after a stalled disk", restAfter(5*time.Second, 0, yieldingBytes), maxRest)
}
