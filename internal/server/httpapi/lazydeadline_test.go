package httpapi

import (
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestADeadlineIsEnforcedOnlyWhenItHasMoved(t *testing.T) {
	var d lazyDeadline
	now := time.Now()
	for _, step := range []struct {
		name     string
		wanted   time.Time
		enforced bool
	}{
		{"none at first", time.Time{}, false},
		{"the first", now, true},
		{"a little later", now.Add(deadlineSlack / 2), false},
		{"later again", now.Add(deadlineSlack), true},
		{"a little sooner", now.Add(deadlineSlack - 1), true},
		{"at once", longAgo, true},
		{"none", time.Time{}, true},
	} {
		d.set(now.Add(time.Hour)) // no read needs this one
		d.set(step.wanted)
		enforced := false
		portdtest.NoError(t, d.enforce(func(got time.Time) error {
			enforced = got.Equal(step.wanted)
			return nil
		}))
		portdtest.Equal(t, step.name, enforced, step.enforced)
	}
}
