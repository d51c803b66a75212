package api

import (
	"cmp"
	"strings"
	"time"
	_ "time/tzdata" // so that a schedule means the same on a machine without zone files

	cron "github.com/netresearch/go-cron"
)

const (
	// scheduleLead is how long before its firing a schedule applies, so that the
	// servers are there by then.
	scheduleLead       = 90 * time.Second
	longestClockChange = 2 * time.Hour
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
	StartCron string   `json:"startCron,omitzero"`
	Duration  Duration `json:"duration,omitzero"`
	// Timezone is a name such as "Europe/Berlin". The default is UTC.
	Timezone string `json:"timezone,omitzero"`
}

// cronParser fires if either day field matches, when both are given, as cron does.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom)

// ActiveAt reports whether a normalized schedule applies its policy at a time.
func (s *SchedulePolicy) ActiveAt(now time.Time) bool {
	if now.Before(s.Between.Start) || !s.Between.End.IsZero() && now.After(s.Between.End) {
		return false
	}
	period := s.ActivePeriod
	if period.StartCron == "" || period.Duration == 0 {
		return true
	}
	firings, zone, err := period.parse()
	if err != nil {
		return false
	}
	return firesWithin(firings, zone, now.Add(-time.Duration(period.Duration)), now.Add(scheduleLead))
}

// firesWithin includes both ends. A time of day that a change to summer time
// skips fires when it would have without the change; one that is repeated fires twice.
func firesWithin(firings cron.Schedule, zone *time.Location, from, until time.Time) bool {
	first := func(zone *time.Location) (time.Time, bool) {
		firing := firings.Next(from.Add(-time.Nanosecond).In(zone))
		return firing, !firing.IsZero() && !firing.After(until)
	}
	if _, fires := first(zone); fires {
		return true
	}
	// The library finds a skipped firing only from before the change, which would cut its period short.
	_, offsetBefore := from.Add(-longestClockChange).In(zone).Zone()
	firing, fires := first(time.FixedZone("", offsetBefore))
	return fires && isSkipped(firing, zone)
}

// isSkipped reports whether the clocks of a zone never show t's date and time.
func isSkipped(t time.Time, zone *time.Location) bool {
	shown := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, zone)
	return shown.Hour() != t.Hour() || shown.Minute() != t.Minute()
}

func (p ActivePeriod) parse() (cron.Schedule, *time.Location, *Error) {
	zone, err := time.LoadLocation(p.Timezone)
	if err != nil || zone == time.Local {
		return nil, nil, Invalidf("timezone", `%.64q is not a zone such as "Europe/Berlin" or "UTC"; mind its letter case`, p.Timezone)
	}
	if p.StartCron == "" {
		return nil, zone, nil
	}
	if len(strings.Fields(p.StartCron)) != 5 {
		return nil, nil, Invalidf("startCron", `%.256q must have five fields, as "30 18 * * 1-5" has; the zone goes in timezone`, p.StartCron)
	}
	firings, err := cronParser.Parse(p.StartCron)
	if err != nil {
		return nil, nil, Invalidf("startCron", "%.256q is not a cron expression: %.256s", p.StartCron, err.Error())
	}
	return firings, zone, nil
}

func (s *SchedulePolicy) normalize(at nesting) *Error {
	if !s.Between.End.IsZero() && !s.Between.End.After(s.Between.Start) {
		return Invalidf("between.end", "must be after the start")
	}
	_, _, err := s.ActivePeriod.parse()
	return cmp.Or(err.within("activePeriod"), s.ActivePeriod.Duration.check("activePeriod.duration", 0, maxTimer), s.Policy.normalize(at).within("policy"))
}
