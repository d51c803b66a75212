package api_test

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
)

func TestScheduleRules(t *testing.T) {
	noon := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	with := func(schedule api.SchedulePolicy) *api.Autoscaler { return scaledBy(scheduleOf(schedule)) }
	faults{
		{"policy.schedule.between.end", with(api.SchedulePolicy{Between: api.Between{Start: noon, End: noon}})},
		{"policy.schedule.activePeriod.duration", with(api.SchedulePolicy{ActivePeriod: api.ActivePeriod{Duration: api.Duration(-time.Hour)}})},
		{"policy.schedule.policy.type", scaledBy(api.Policy{Type: api.PolicySchedule, Schedule: &api.SchedulePolicy{}})},
	}.check(t)
}
