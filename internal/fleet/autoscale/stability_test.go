package autoscale

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/portd/portd/api"
)

// model is a set under a Counter policy, whose counts stay as they are.
type model struct {
	policy api.CapacityPolicy
	fresh  api.Counter
	// protected servers are Allocated. The candidates are in scale-down order.
	protected, candidates []api.Counter
}

// randomModel has servers with the template's capacity if uniform, and else with any.
func randomModel(random *rand.Rand, uniform bool) model {
	each, least := 1+random.Int64N(12), random.Int64N(60)
	most := max(1, least+random.Int64N(1<<random.IntN(7)))
	m := model{fresh: of(random.Int64N(each), each)}
	m.policy = api.CapacityPolicy{BufferSize: number(1 + random.Int64N(most)), MinCapacity: least, MaxCapacity: most}
	if random.IntN(3) == 0 {
		m.policy.BufferSize = percent(1 + random.Int64N(99))
	}
	for _, servers := range []*[]api.Counter{&m.protected, &m.candidates} {
		for range random.IntN(1 << random.IntN(5)) {
			if !uniform {
				each = random.Int64N(25)
			}
			*servers = append(*servers, of(random.Int64N(each+1), each))
		}
	}
	return m
}

// run applies the policy, and resizes the set as its controller would.
func (m *model) run(t *testing.T, random *rand.Rand) (_ result, resized bool) {
	s := capacityState{CapacityPolicy: &m.policy, fresh: m.fresh, candidates: m.candidates}
	for i, server := range slices.Concat(m.protected, m.candidates) {
		s.replicas++
		s.total = of(s.total.Count+server.Count, s.total.Capacity+server.Capacity)
		if i < len(m.protected) {
			s.allocated += server.Count
		}
	}
	r, possible := s.decide()
	if !possible {
		t.Fatalf("the policy fails for %+v", *m)
	}
	before := len(m.candidates)
	m.candidates = m.candidates[min(before, max(0, s.replicas-r.replicas)):]
	for range r.replicas - s.replicas {
		m.candidates = slices.Insert(m.candidates, random.IntN(len(m.candidates)+1), m.fresh)
	}
	return r, len(m.candidates) != before
}

func TestCapacityPoliciesReachAFixedPoint(t *testing.T) {
	const enoughRuns = 6
	for seed := range uint64(20_000) {
		random, uniform := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
		m := randomModel(random, uniform)
		var results []int
		r, resized := result{}, true
		for resized {
			r, resized = m.run(t, random)
			if results = append(results, r.replicas); len(results) > enoughRuns {
				t.Fatalf("seed %d: the results go %v under %s", seed, results, m.describe())
			}
		}
		fewest := divideUp(m.policy.MinCapacity, m.fresh.Capacity)
		noneFits := uniform && fewest*m.fresh.Capacity > m.policy.MaxCapacity
		if noneFits && (int64(r.replicas) != fewest || !r.limit.applied()) {
			t.Fatalf("seed %d: got %+v, want %d and limited, under %s", seed, r, fewest, m.describe())
		}
	}
}

func (m *model) describe() string {
	return fmt.Sprintf("%+v, with new servers at %+v", m.policy, m.fresh)
}
