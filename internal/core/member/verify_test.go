package member

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestCompare(t *testing.T) {
	sound, other := digest{Hash: "1111", Leases: 5}, digest{Hash: "2222", Leases: 4}
	leaking := digest{Hash: sound.Hash, Leases: sound.Leases, Audit: "port 7000 has no lease"}
	down := report{member: "a", err: api.Errorf(api.ErrUnavailable, "it is behind")}
	for name, test := range map[string]struct {
		reports []report
		want    findings
	}{
		"all agree": {[]report{{"a", sound, nil}, {"b", sound, nil}}, findings{}},
		"the last differs": {
			[]report{{"a", sound, nil}, {"b", sound, nil}, {"c", other, nil}},
			findings{Differences: []string{"shard-2 differs at index 9: a has 5 leases and the hash 1111, c has 4 and 2222"}},
		},
		"a bitset differs from its leases": {
			[]report{{"a", leaking, nil}, {"b", sound, nil}},
			findings{Differences: []string{"shard-2 on a: port 7000 has no lease"}},
		},
		"one is down, and the rest are still compared": {
			[]report{down, {"b", sound, nil}, {"c", other, nil}},
			findings{
				Unchecked:   []string{"shard-2 on a could not be checked: it is behind"},
				Differences: []string{"shard-2 differs at index 9: b has 5 leases and the hash 1111, c has 4 and 2222"},
			},
		},
	} {
		portdtest.Equal(t, name, compare(2, 9, test.reports), test.want)
	}
}

func TestVerifyIsDue(t *testing.T) {
	now := time.Now()
	ago := func(age time.Duration, found ...findings) verifyResult {
		return verifyResult{At: now.Add(-age), Groups: found}
	}
	incomplete := findings{Unchecked: []string{"c is down"}}
	for name, test := range map[string]struct {
		last   verifyResult
		uptime time.Duration
		want   bool
	}{
		"a new cluster waits":             {verifyResult{}, 59 * time.Minute, false},
		"for one interval":                {verifyResult{}, time.Hour, true},
		"a recent result stands":          {ago(59 * time.Minute), 9 * time.Hour, false},
		"a restart keeps the schedule":    {ago(time.Hour), time.Minute, true},
		"but the others may start first":  {ago(time.Hour), time.Second, false},
		"a problem is looked at sooner":   {ago(5*time.Minute, incomplete), time.Hour, true},
		"a wrong clock does not delay it": {ago(-24 * time.Hour), time.Hour, true},
	} {
		portdtest.Equal(t, name, test.last.isDue(time.Hour, test.uptime, now), test.want)
	}
}
