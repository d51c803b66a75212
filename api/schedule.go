package api

import (
	"cmp"
	"time"
)

// SchedulePolicy applies another policy at certain times.
type SchedulePolicy struct {
	Between      Between      `json:"between,omitzero"`
	ActivePeriod ActivePeriod `json:"activePeriod,omitzero"`
	Policy       Policy       `json:"policy"`
}

// Between is a stretch of time, its ends included. A zero end is open.
type Between struct {
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}

// ActivePeriod lasts from 90 s before each firing of StartCron until Duration
// after it. Without either, it lasts for ever.
type ActivePeriod struct {
	// StartCron has five fields: minute, hour, day of the month, month and day of the week.
	// Or it is a word such as @daily.
	StartCron string   `json:"startCron,omitzero"`
	Duration  Duration `json:"duration,omitzero"`
	// Timezone is a name such as "Europe/Berlin". The default is UTC.
	Timezone string `json:"timezone,omitzero"`
}

func (s *SchedulePolicy) normalize(at nesting) *Error {
	if !s.Between.End.IsZero() && !s.Between.End.After(s.Between.Start) {
		return Invalidf("between.end", "must be after the start")
	}
	return cmp.Or(s.ActivePeriod.Duration.check("activePeriod.duration", 0, maxTimer), s.Policy.normalize(at).within("policy"))
}
