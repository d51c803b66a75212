// Package schedule checks and evaluates the cron expressions and time zones of
// autoscalers' schedules. It runs in a member, and in portd apply, which checks
// every document before it sends any.
//
// It is apart from package api so that a program which imports client links
// neither cron nor the zone database.
package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // so that a schedule means the same on a machine without zone files

	cron "github.com/netresearch/go-cron"

	"github.com/portd/portd/api"
)

const (
	// leadTime is how long before its firing a schedule applies, so that the
	// servers are there by then.
	leadTime           = 90 * time.Second
	longestClockChange = 2 * time.Hour
)

// Check returns an error for the first cron expression or time zone that is not
// valid in a normalized autoscaler.
func Check(a *api.Autoscaler) error { return check("policy", &a.Policy) }

func check(field string, policy *api.Policy) error {
	if s := policy.Schedule; s != nil {
		if _, _, err := parse(field+".schedule.activePeriod", s.ActivePeriod); err != nil {
			return err
		}
		return check(field+".schedule.policy", &s.Policy)
	}
	for i := range policy.Chain {
		if err := check(fmt.Sprintf("%s.chain[%d]", field, i), &policy.Chain[i].Policy); err != nil {
			return err
		}
	}
	return nil
}

// IsPlain reports whether the cron library reads every expression of a policy as it is written.
func IsPlain(policy *api.Policy) bool {
	if s := policy.Schedule; s != nil {
		expression := s.ActivePeriod.StartCron
		return slices.Equal(plainFields(expression), strings.Fields(expression)) && IsPlain(&s.Policy)
	}
	return !slices.ContainsFunc(policy.Chain, func(entry api.ChainEntry) bool { return !IsPlain(&entry.Policy) })
}

// ActiveAt reports whether a schedule that has passed [Check] applies its policy at a time.
func ActiveAt(s *api.SchedulePolicy, now time.Time) bool {
	if now.Before(s.Between.Start) || !s.Between.End.IsZero() && now.After(s.Between.End) {
		return false
	}
	period := s.ActivePeriod
	if period.StartCron == "" || period.Duration == 0 {
		return true
	}
	firings, zone, err := parse("", period)
	if err != nil {
		return false
	}
	return firesWithin(firings, zone, now.Add(-time.Duration(period.Duration)), now.Add(leadTime))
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

// parse names the period as field in its errors.
func parse(field string, p api.ActivePeriod) (cron.Schedule, *time.Location, error) {
	zone, err := time.LoadLocation(p.Timezone)
	if err != nil || zone == time.Local {
		return nil, nil, api.Invalidf(field+".timezone", `%.64q is not a zone such as "Europe/Berlin" or "UTC"; mind its letter case`, p.Timezone)
	}
	if p.StartCron == "" {
		return nil, zone, nil
	}
	fields := plainFields(p.StartCron)
	if len(fields) != len(firstValues) {
		return nil, nil, api.Invalidf(field+".startCron",
			`%.256q must have five fields, as "30 18 * * 1-5" has, or be @hourly, @daily, @weekly, @monthly or @yearly; the zone goes in timezone`, p.StartCron)
	}
	firings, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, nil, api.Invalidf(field+".startCron", "%.256q is not a cron expression: %.256s", p.StartCron, err.Error())
	}
	return firings, zone, nil
}
