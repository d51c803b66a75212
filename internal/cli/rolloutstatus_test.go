package cli

import (
	"testing"

	"github.com/portd/portd/api"
)

func TestOutcomeOfARollout(t *testing.T) {
	for _, test := range []struct {
		state                    api.RolloutState
		revision, rolledBackFrom int
		ended, failed            bool
	}{
		{api.RolloutProgressing, 2, 0, false, false},
		{api.RolloutDraining, 2, 0, true, false},
		{api.RolloutComplete, 2, 0, true, false},
		{api.RolloutStalled, 2, 0, true, true},
		{api.RolloutProgressing, 2, 3, true, true},
		{api.RolloutComplete, 2, 3, true, true},
		{api.RolloutComplete, 1, 0, false, false},
		{api.RolloutStalled, 1, 0, false, false},
	} {
		set := api.Set{Revision: 2, RolledBackFrom: test.rolledBackFrom}
		set.Status.Rollout = api.RolloutStatus{State: test.state, Revision: test.revision}
		if ended, failure := rolloutOutcome(set); ended != test.ended || (failure != nil) != test.failed {
			t.Errorf("%+v: got %t, %v", test, ended, failure)
		}
	}
}
