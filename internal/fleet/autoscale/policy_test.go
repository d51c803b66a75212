package autoscale

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const largest = math.MaxInt64

func number(n int64) api.BufferSize  { return api.BufferSize{Value: n} }
func percent(p int64) api.BufferSize { return api.BufferSize{Value: p, Percent: true} }

func buffer(size api.BufferSize, least, most int) api.Policy {
	return api.Policy{Type: api.PolicyBuffer, Buffer: &api.BufferPolicy{BufferSize: size, MinReplicas: least, MaxReplicas: most}}
}

func capacity(of api.PriorityType, key string, size api.BufferSize, least, most int64) api.Policy {
	policy := &api.CapacityPolicy{Key: key, BufferSize: size, MinCapacity: least, MaxCapacity: most}
	if of == api.ByList {
		return api.Policy{Type: api.PolicyList, List: policy}
	}
	return api.Policy{Type: api.PolicyCounter, Counter: policy}
}

func webhook(url string) api.Policy {
	return api.Policy{Type: api.PolicyWebhook, Webhook: &api.WebhookPolicy{URL: url}}
}

// evenings applies a policy from 18:00 to 20:00 in Berlin.
func evenings(policy api.Policy) api.Policy {
	period := api.ActivePeriod{StartCron: "0 18 * * *", Duration: api.Duration(2 * time.Hour), Timezone: "Europe/Berlin"}
	return api.Policy{Type: api.PolicySchedule, Schedule: &api.SchedulePolicy{ActivePeriod: period, Policy: policy}}
}

func chain(policies ...api.Policy) api.Policy {
	chain := api.Policy{Type: api.PolicyChain}
	for i, policy := range policies {
		chain.Chain = append(chain.Chain, api.ChainEntry{ID: string(rune('a' + i)), Policy: policy})
	}
	return chain
}

// decided returns the decision of a valid policy as "12", "12 maxReplicas=12" or the error's text.
func decided(t *testing.T, s policyInput, policy api.Policy) (summary, applied string) {
	t.Helper()
	portdtest.NoError(t, (&api.Autoscaler{Name: "lobby", Policy: policy}).Normalize())
	switch r, err := s.decide(t.Context(), &policy); {
	case err != nil:
		return err.Error(), ""
	case r.limit.applied():
		return fmt.Sprintf("%d %s=%d", r.replicas, r.limit.name, r.limit.value), r.policy
	default:
		return fmt.Sprint(r.replicas), r.policy
	}
}

func TestBuffer(t *testing.T) {
	for _, test := range []struct {
		allocated, reserved int
		policy              api.Policy
		want                string
	}{
		{5, 0, buffer(number(7), 0, 100), "12"},
		{2, 3, buffer(number(5), 0, 100), "7"},
		{40, 0, buffer(number(20), 65, 100), "65 minReplicas=65"},
		{40, 0, buffer(number(20), 0, 55), "55 maxReplicas=55"},
		{50, 0, buffer(percent(20), 1, 100), "63"},
		{1, 0, buffer(percent(10), 1, 10), "2"},

		{40, 0, buffer(number(20), 60, 60), "60"},
		{0, 0, buffer(percent(20), 1, 10), "1 minReplicas=1"},
		{api.MaxReplicas, 0, buffer(percent(99), 1, api.MaxReplicas), "2147483647 maxReplicas=2147483647"},
	} {
		status := api.SetStatus{Replicas: test.allocated + test.reserved, AllocatedReplicas: test.allocated, ReservedReplicas: test.reserved}
		got, applied := decided(t, policyInput{set: api.Set{Status: status}}, test.policy)
		portdtest.Equal(t, fmt.Sprintf("%d allocated under %+v", test.allocated, *test.policy.Buffer), got+" by "+applied, test.want+" by Buffer")
	}
}

func of(count, capacity int64) api.Counter { return api.Counter{Count: count, Capacity: capacity} }

func times(n int, server api.Counter) []api.Counter { return slices.Repeat([]api.Counter{server}, n) }

// stocked returns a set whose counter, or list, "rooms" has the given values.
func stocked(kind api.PriorityType, replicas int, fresh, total api.Counter, allocated int64, candidates []api.Counter) policyInput {
	set := api.Set{Template: &api.Template{}, Status: api.SetStatus{Replicas: replicas}}
	totals := map[string]api.Total{"rooms": {Count: total.Count, Capacity: total.Capacity, AllocatedCount: allocated}}
	if kind == api.ByList {
		set.Template.Lists = map[string]api.TemplateList{"rooms": {Capacity: &fresh.Capacity, Values: make([]string, fresh.Count)}}
		set.Status.Lists = totals
	} else {
		set.Template.Counters = map[string]api.TemplateCounter{"rooms": {Count: fresh.Count, Capacity: &fresh.Capacity}}
		set.Status.Counters = totals
	}
	return policyInput{set: set, candidates: map[api.Priority][]api.Counter{{Type: kind, Key: "rooms"}: candidates}}
}

func TestCounterAndList(t *testing.T) {
	for name, test := range map[string]struct {
		replicas     int
		fresh, total api.Counter
		allocated    int64
		candidates   []api.Counter
		size         api.BufferSize
		least, most  int64
		want         string
	}{
		"empty":                     {0, of(0, 7), of(0, 0), 0, nil, number(10), 10, 100, "2 minCapacity=10"},
		"short":                     {10, of(0, 7), of(68, 70), 0, nil, number(10), 10, 100, "12"},
		"exact":                     {10, of(0, 7), of(60, 70), 0, times(10, of(6, 7)), number(10), 10, 100, "10"},
		"new servers are part full": {3, of(7, 10), of(21, 30), 0, nil, number(25), 10, 100, "9"},
		"no room for another":       {14, of(0, 7), of(98, 98), 0, nil, number(10), 10, 100, "14 maxCapacity=100"},
		"a surplus":                 {3, of(7, 10), of(21, 30), 0, times(3, of(7, 10)), number(5), 10, 100, "2"},
		"the surplus is one server": {2, of(0, 10), of(10, 20), 10, times(1, of(0, 10)), number(5), 0, 100, "2"},
		"a percentage":              {10, of(0, 1), of(8, 10), 8, nil, percent(30), 10, 100, "12"},
		"one free on each":          {10, of(2, 3), of(29, 30), 0, nil, number(5), 10, 100, "14"},
		"a percentage at the most":  {3, of(3, 10), of(20, 30), 20, nil, percent(50), 10, 45, "4 maxCapacity=45"},

		"a share of nothing":             {5, of(0, 10), of(0, 50), 0, times(5, of(0, 10)), percent(50), 10, 100, "1 minCapacity=10"},
		"a share of nothing, with a min": {5, of(0, 10), of(0, 50), 0, times(5, of(0, 10)), percent(50), 25, 100, "3 minCapacity=25"},
		"up to the most exactly":         {8, of(0, 10), of(80, 80), 0, nil, number(20), 0, 100, "10"},
		"over the most":                  {4, of(0, 10), of(64, 65), 0, []api.Counter{of(5, 5), of(30, 30), of(9, 10)}, number(5), 0, 30, "2 maxCapacity=30"},
		"over the most, all protected":   {6, of(0, 10), of(60, 60), 60, nil, number(5), 0, 35, "3 maxCapacity=35"},
		"over the most, keeping one":     {2, of(0, 10), of(20, 20), 0, times(2, of(10, 10)), number(5), 0, 5, "1 maxCapacity=5"},
		"over the most, with a surplus":  {6, of(0, 10), of(0, 60), 0, times(6, of(0, 10)), number(15), 0, 35, "2"},
		"each with its own values":       {4, of(0, 10), of(19, 40), 0, []api.Counter{of(10, 10), of(9, 10), of(0, 10), of(0, 10)}, number(20), 0, 100, "2"},
		"no server is passed over":       {3, of(0, 10), of(10, 30), 0, []api.Counter{of(0, 10), of(10, 10), of(0, 10)}, number(15), 0, 100, "3"},
		"the least stops it":             {5, of(0, 10), of(0, 50), 0, times(5, of(0, 10)), number(5), 30, 100, "3 minCapacity=30"},
		"the buffer stops it first":      {5, of(0, 10), of(0, 50), 0, times(5, of(0, 10)), number(25), 30, 100, "3"},
		"protected servers stay":         {5, of(0, 10), of(0, 50), 0, times(1, of(0, 10)), number(5), 0, 100, "4"},
		"one stays":                      {2, of(0, 1), of(0, 20), 0, []api.Counter{of(0, 0), of(0, 20)}, percent(5), 2, 100, "1"},
		"full servers that are enough":   {2, of(5, 5), of(5, 10), 0, nil, number(5), 0, 100, "2"},

		"no size fits: below":             {1, of(0, 4), of(4, 4), 4, nil, number(8), 9, 11, "3 minCapacity=9"},
		"no size fits: there":             {3, of(0, 4), of(4, 12), 4, times(2, of(0, 4)), number(8), 9, 11, "3 minCapacity=9"},
		"no size fits: above":             {4, of(0, 4), of(4, 16), 4, times(3, of(0, 4)), number(9), 9, 11, "3 minCapacity=9"},
		"no size fits: all are protected": {5, of(0, 4), of(20, 20), 20, nil, number(8), 9, 11, "3 minCapacity=9"},

		"the largest buffer":     {1, of(0, 1), of(1, 1), 0, nil, number(largest), 0, largest, "2147483647 the size limit of a set=2147483647"},
		"the largest percentage": {2, of(0, largest/4), of(largest/2, largest/2), largest / 2, nil, percent(99), 0, largest, "4 maxCapacity=9223372036854775807"},
		"the largest minimum":    {0, of(0, largest-1), of(0, 0), 0, nil, number(1), largest, largest, "2 minCapacity=9223372036854775807"},
		"the largest total":      {8, of(0, 1), of(largest, largest), 0, nil, number(1), 0, largest/2 + 1, "4 maxCapacity=4611686018427387904"},
	} {
		for _, kind := range []api.PriorityType{api.ByCounter, api.ByList} {
			s := stocked(kind, test.replicas, test.fresh, test.total, test.allocated, test.candidates)
			got, applied := decided(t, s, capacity(kind, "rooms", test.size, test.least, test.most))
			portdtest.Equal(t, name, got+" by "+applied, test.want+" by "+string(kind))
		}
	}
}

func TestCapacityFailures(t *testing.T) {
	for _, test := range []struct {
		fresh  api.Counter
		policy api.Policy
		want   string
	}{
		{of(0, 5), capacity(api.ByCounter, "seats", number(5), 0, 100), `the set's template has no counter "seats"`},
		{of(0, 5), capacity(api.ByList, "rooms", number(5), 0, 100), `the set's template has no list "rooms"`},
		{of(0, 0), capacity(api.ByCounter, "rooms", number(5), 10, 100), `more servers cannot help, as the counter "rooms" starts at 0 with a capacity of 0`},
		{of(5, 5), capacity(api.ByCounter, "rooms", number(5), 0, 100), `more servers cannot help, as the counter "rooms" starts at 5 with a capacity of 5`},
	} {
		got, _ := decided(t, stocked(api.ByCounter, 1, test.fresh, test.fresh, 0, nil), test.policy)
		portdtest.Equal(t, "the failure", got, test.want)
	}
}

func TestPercentageIsExactAtAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		allocated, p := random.Int64()>>random.IntN(63), 1+random.Int64N(99)
		want := new(big.Int).Mul(big.NewInt(allocated), big.NewInt(100))
		want.Add(want, big.NewInt(100-p-1)).Quo(want, big.NewInt(100-p)).Sub(want, big.NewInt(allocated))
		if !want.IsInt64() {
			want.SetInt64(largest)
		}
		if got := bufferFor(percent(p), allocated); got != want.Int64() {
			t.Fatalf("%d%% beyond %d is %d, want %v", p, allocated, got, want)
		}
	}
}

func TestSchedulesAndChains(t *testing.T) {
	// 16:30 UTC is in the evening only once Berlin is on summer time.
	winter, summer := time.Date(2027, 3, 27, 16, 30, 0, 0, time.UTC), time.Date(2027, 3, 28, 16, 30, 0, 0, time.UTC)
	small, large, broken := buffer(number(2), 0, 100), buffer(number(20), 30, 100), webhook("http://localhost")
	const failed = "every active entry of the chain failed; "
	for name, test := range map[string]struct {
		policy        api.Policy
		now           time.Time
		want, applied string
		calls         int
	}{
		"active":               {evenings(large), summer, "30 minReplicas=30", "Schedule", 0},
		"inactive":             {evenings(broken), winter, errInactive.Error(), "", 0},
		"active and failing":   {evenings(broken), summer, "broken", "", 1},
		"the first decides":    {chain(evenings(large), broken, small), summer, "30 minReplicas=30", "Chain:a:Schedule", 0},
		"the last decides":     {chain(evenings(large), broken, small), winter, "2", "Chain:c:Buffer", 1},
		"all inactive":         {chain(evenings(large), evenings(small)), winter, errInactive.Error(), "", 0},
		"all failing":          {chain(broken, evenings(broken)), summer, failed + "entry a: broken; entry b: broken", "", 2},
		"failing and inactive": {chain(broken, evenings(small)), winter, failed + "entry a: broken", "", 1},
		"a scheduled chain":    {evenings(chain(broken, small)), summer, "2", "Schedule", 1},
	} {
		calls := 0
		got, applied := decided(t, policyInput{now: test.now, ask: func(context.Context, *api.WebhookPolicy, api.Set) (result, error) {
			calls++
			return result{}, errors.New("broken")
		}}, test.policy)
		portdtest.Equal(t, name, []string{got, applied}, []string{test.want, test.applied})
		portdtest.Equal(t, name+": calls", calls, test.calls)
	}
}

func TestKeysAreFoundAtAnyDepth(t *testing.T) {
	rooms, seats := capacity(api.ByCounter, "rooms", number(1), 0, 1), capacity(api.ByList, "rooms", number(1), 0, 1)
	policy := evenings(chain(rooms, buffer(number(1), 0, 1), evenings(seats), rooms))
	portdtest.Equal(t, "keys", appendKeys(nil, &policy), []api.Priority{{Type: api.ByCounter, Key: "rooms"}, {Type: api.ByList, Key: "rooms"}})
}

func TestHistoryGivesTheLargestOfThePeriod(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for period := range 12 {
		var h history
		var results []int
		for second := range 200 {
			results = append(results, random.IntN(20))
			want := slices.Max(results[max(0, len(results)-max(period, 1)):])
			if got := h.add(results[second], time.Unix(int64(second), 0), time.Duration(period)*time.Second); got != want {
				t.Fatalf("the largest of the last %d s of %v is %d, want %d", period, results, got, want)
			}
		}
	}
}
