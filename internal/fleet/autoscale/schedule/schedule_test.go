package schedule

import (
	"sort"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func periodOf(startCron string, duration time.Duration, zone string) api.SchedulePolicy {
	return api.SchedulePolicy{ActivePeriod: api.ActivePeriod{StartCron: startCron, Duration: api.Duration(duration), Timezone: zone}}
}

// activeStretches runs a clock for two days from midnight UTC, and returns when
// the schedule is active, in UTC, as "DAY FIRST - DAY LAST".
func activeStretches(t *testing.T, schedule api.SchedulePolicy, date string) (stretches []string) {
	t.Helper()
	const step, length = 300, 48 * 3600 // in seconds; no stretch or gap is shorter than a step
	start, first := instant(t, date+"T00:00:00Z"), 0
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	active := func(second int) bool { return 0 <= second && second < length && ActiveAt(&schedule, at(second)) }
	for second, was := -step, false; second < length; second += step {
		if active(second+step) == was {
			continue
		}
		change := second + sort.Search(step, func(i int) bool { return active(second+i) != was })
		if was = !was; was {
			first = change
		} else {
			stretches = append(stretches, at(first).Format("02 15:04:05 - ")+at(change-1).Format("02 15:04:05"))
		}
	}
	return stretches
}

func TestScheduleIsActive(t *testing.T) {
	const berlin = "Europe/Berlin" // goes to summer time on 2027-03-28, and back on 2027-10-31, at 01:00 UTC
	within := func(schedule api.SchedulePolicy) api.SchedulePolicy {
		schedule.Between = api.Between{Start: instant(t, "2027-01-04T19:30:00+01:00"), End: instant(t, "2027-01-05T18:15:00Z")}
		return schedule
	}
	for name, test := range map[string]struct {
		schedule api.SchedulePolicy
		date     string
		want     []string
	}{
		"always":           {api.SchedulePolicy{}, "2027-01-04", []string{"04 00:00:00 - 05 23:59:59"}},
		"without a cron":   {within(periodOf("", time.Hour, "")), "2027-01-04", []string{"04 18:30:00 - 05 18:15:00"}},
		"without duration": {within(periodOf("0 18 * * *", 0, "")), "2027-01-04", []string{"04 18:30:00 - 05 18:15:00"}},
		"daily":            {periodOf("0 18 * * *", time.Hour, ""), "2027-01-04", []string{"04 17:58:30 - 04 19:00:00", "05 17:58:30 - 05 19:00:00"}},
		"cut by between":   {within(periodOf("0 18 * * *", time.Hour, "")), "2027-01-04", []string{"04 18:30:00 - 04 19:00:00", "05 17:58:30 - 05 18:15:00"}},
		"from last week":   {periodOf("0 18 * * FRI", 60*time.Hour, ""), "2027-01-04", []string{"04 00:00:00 - 04 06:00:00"}},
		"either day field": {periodOf("0 6 5 * 1", time.Hour, ""), "2027-01-04", []string{"04 05:58:30 - 04 07:00:00", "05 05:58:30 - 05 07:00:00"}},
		"Sunday as 7":      {periodOf("0 6 * * 7", time.Hour, ""), "2027-01-03", []string{"03 05:58:30 - 03 07:00:00"}},
		"never":            {periodOf("0 0 1 7 *", time.Hour, ""), "2027-01-04", nil},

		"into summer time":   {periodOf("0 18 * * *", time.Hour, berlin), "2027-03-27", []string{"27 16:58:30 - 27 18:00:00", "28 15:58:30 - 28 17:00:00"}},
		"out of summer time": {periodOf("0 18 * * *", time.Hour, berlin), "2027-10-30", []string{"30 15:58:30 - 30 17:00:00", "31 16:58:30 - 31 18:00:00"}},
		"across the change":  {periodOf("0 22 * * 6", 8*time.Hour, berlin), "2027-03-27", []string{"27 20:58:30 - 28 05:00:00"}},
		"just after it":      {periodOf("30 3 * * 0", 10*time.Minute, berlin), "2027-03-27", []string{"28 01:28:30 - 28 01:40:00"}},
		"a skipped time":     {periodOf("30 2 * * *", time.Hour, berlin), "2027-03-27", []string{"27 01:28:30 - 27 02:30:00", "28 01:28:30 - 28 02:30:00"}},
		"skipped and short":  {periodOf("30 1,2 * * 0", 10*time.Minute, berlin), "2027-03-27", []string{"28 00:28:30 - 28 00:40:00", "28 01:28:30 - 28 01:40:00"}},
		"a repeated time":    {periodOf("30 2 * * 0", 10*time.Minute, berlin), "2027-10-30", []string{"31 00:28:30 - 31 00:40:00", "31 01:28:30 - 31 01:40:00"}},
		"skipped, westward":  {periodOf("30 2 * * 0", time.Hour, "America/New_York"), "2027-03-13", []string{"14 07:28:30 - 14 08:30:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			portdtest.NoError(t, Check(&api.Autoscaler{Policy: policyOf(test.schedule)}))
			portdtest.Equal(t, "the stretches", activeStretches(t, test.schedule, test.date), test.want)
		})
	}
}

func policyOf(schedule api.SchedulePolicy) api.Policy {
	return api.Policy{Type: api.PolicySchedule, Schedule: &schedule}
}

func TestCheckNamesTheField(t *testing.T) {
	const period = "policy.schedule.activePeriod"
	nowhere := policyOf(periodOf("", 0, "Europe/Nowhere"))
	for _, test := range []struct {
		field  string
		policy api.Policy
	}{
		{period + ".startCron", policyOf(periodOf("0 0 18 * * *", time.Hour, ""))},
		{period + ".startCron", policyOf(periodOf("@every 1h", time.Hour, ""))},
		{period + ".startCron", policyOf(periodOf("TZ=UTC @daily", time.Hour, ""))},
		{period + ".startCron", policyOf(periodOf("0 9-24/20 * * *", time.Hour, ""))},
		{period + ".startCron", policyOf(periodOf("60 * * * *", time.Hour, ""))},
		{period + ".startCron", policyOf(periodOf("*/0 * * * *", time.Hour, ""))},
		{period + ".startCron", policyOf(periodOf("TZ=UTC 0 18 * *", time.Hour, ""))},
		{period + ".timezone", nowhere},
		{period + ".timezone", policyOf(periodOf("", 0, "Local"))},
		{"policy.schedule.policy.schedule.activePeriod.timezone", policyOf(api.SchedulePolicy{Policy: nowhere})},
		{"policy.chain[1].schedule.activePeriod.timezone", api.Policy{Type: api.PolicyChain, Chain: []api.ChainEntry{{}, {Policy: nowhere}}}},
	} {
		err := Check(&api.Autoscaler{Policy: test.policy})
		portdtest.Fails(t, err, api.ErrInvalid, test.field+" ")
		if err != nil {
			portdtest.Equal(t, "the field", api.AsError(err).Field, test.field)
		}
	}
}

func TestSchedulesMeanWhatTheyDoInAgones(t *testing.T) {
	from := instant(t, "2027-01-01T00:00:01Z") // a Friday
	for expression, want := range map[string]string{
		"@hourly":           "01-01 01:00, 01-01 02:00",
		"@daily":            "01-02 00:00, 01-03 00:00",
		"@midnight":         "01-02 00:00, 01-03 00:00",
		"@weekly":           "01-03 00:00, 01-10 00:00",
		"@monthly":          "02-01 00:00, 03-01 00:00",
		"@yearly":           "01-01 00:00, 01-01 00:00",
		"@annually":         "01-01 00:00, 01-01 00:00",
		"*/60 * * * *":      "01-01 01:00, 01-01 02:00",
		"0 9-10/2 * * *":    "01-01 09:00, 01-02 09:00",
		"50/30 */24 * * ?":  "01-01 00:50, 01-02 00:50",
		"0 0 */31 feb/11 *": "02-01 00:00, 02-01 00:00",
		"0 0 * * 1/2":       "01-04 00:00, 01-06 00:00",
		"0 0 * * sat/2":     "01-02 00:00, 01-09 00:00",
		"0 0 */40 * mon":    "01-04 00:00, 01-11 00:00",
		"5,*/90 3 * * *":    "01-01 03:00, 01-01 03:05",
	} {
		policy := policyOf(periodOf(expression, time.Hour, ""))
		firings, _, err := parse("", policy.Schedule.ActivePeriod)
		portdtest.NoError(t, err)
		first := firings.Next(from)
		portdtest.Equal(t, expression, first.Format("01-02 15:04, ")+firings.Next(first).Format("01-02 15:04"), want)
		portdtest.Equal(t, expression+" is plain", IsPlain(&api.Policy{Chain: []api.ChainEntry{{Policy: policy}}}), false)
	}
	portdtest.Equal(t, "a usual one is plain", IsPlain(new(policyOf(periodOf("*/15 9-17/2 * * 1-5", time.Hour, "")))), true)
}
