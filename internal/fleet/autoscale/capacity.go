package autoscale

import (
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/portd/portd/api"
)

// capacityState is the total of a counter or a list over a whole set, with the policy that
// applies to it.
type capacityState struct {
	*api.CapacityPolicy
	replicas int
	// fresh is the value that a new server starts with.
	fresh      api.Counter
	total      api.Counter
	allocated  int64
	candidates []api.Counter
}

func (s policyInput) decideCapacity(of api.PriorityType, policy *api.CapacityPolicy) (result, error) {
	what := fmt.Sprintf("%s %q", strings.ToLower(string(of)), policy.Key)
	fresh, known := freshValue(s.set.Template, of, policy.Key)
	if !known {
		return result{}, fmt.Errorf("the set's template has no %s", what)
	}
	total := s.set.Status.Counters[policy.Key]
	if of == api.ByList {
		total = s.set.Status.Lists[policy.Key]
	}
	r, possible := capacityState{
		CapacityPolicy: policy, replicas: s.set.Status.Replicas, fresh: fresh,
		total: api.Counter{Count: total.Count, Capacity: total.Capacity}, allocated: total.AllocatedCount,
		candidates: s.candidates[api.Priority{Type: of, Key: policy.Key}],
	}.decide()
	if !possible {
		return result{}, fmt.Errorf("more servers cannot help, as the %s starts at %d with a capacity of %d", what, fresh.Count, fresh.Capacity)
	}
	return r, nil
}

func freshValue(template *api.Template, of api.PriorityType, key string) (_ api.Counter, known bool) {
	if template == nil {
		return api.Counter{}, false
	}
	if counter, ok := template.Counters[key]; ok && of == api.ByCounter {
		return api.Counter{Count: counter.Count, Capacity: *counter.Capacity}, true
	}
	if list, ok := template.Lists[key]; ok && of == api.ByList {
		return api.Counter{Count: int64(len(list.Values)), Capacity: *list.Capacity}, true
	}
	return api.Counter{}, false
}

func (s capacityState) minimum() bound { return bound{"minCapacity", s.MinCapacity} }
func (s capacityState) maximum() bound { return bound{"maxCapacity", s.MaxCapacity} }

// decide returns the replicas that the policy asks for. possible is false if the set needs more
// capacity and a new server adds none.
func (s capacityState) decide() (_ result, possible bool) {
	buffer, free := bufferFor(s.BufferSize, s.allocated), s.total.Available()
	switch {
	case s.BufferSize.Percent && s.allocated == 0 && s.fresh.Capacity >= s.MinCapacity:
		return result{replicas: 1, limit: s.minimum()}, true
	case s.total.Capacity < s.MinCapacity:
		if s.fresh.Capacity <= 0 {
			return result{}, false
		}
		return s.add(divideUp(s.MinCapacity-s.total.Capacity, s.fresh.Capacity), s.minimum()), true
	case s.total.Capacity > s.MaxCapacity:
		if r := s.shrinkToMaximum(); free <= buffer || r.limit == s.minimum() {
			return r, true
		}
		return s.shrinkToBuffer(buffer), true
	case free == buffer:
		return result{replicas: s.replicas}, true
	case free < buffer:
		if s.fresh.Available() <= 0 {
			return result{}, false
		}
		needed, room := divideUp(buffer-free, s.fresh.Available()), (s.MaxCapacity-s.total.Capacity)/s.fresh.Capacity
		if needed > room {
			return s.add(room, s.maximum()), true
		}
		return s.add(needed, bound{}), true
	default:
		return s.shrinkToBuffer(buffer), true
	}
}

func (s capacityState) add(servers int64, limit bound) result {
	if servers > int64(api.MaxReplicas-s.replicas) {
		return result{replicas: api.MaxReplicas, limit: bound{"the size limit of a set", api.MaxReplicas}}
	}
	return result{replicas: s.replicas + int(servers), limit: limit}
}

// shrinkToMaximum stops at the minimum if no number of servers lies within both
// bounds, since the next run would add back whatever it took below that.
func (s capacityState) shrinkToMaximum() result {
	replicas, capacity := s.replicas, s.total.Capacity
	for _, server := range s.candidates {
		if capacity <= s.MaxCapacity {
			break
		}
		if capacity-server.Capacity < s.MinCapacity {
			return result{replicas: replicas, limit: s.minimum()}
		}
		replicas, capacity = replicas-1, capacity-server.Capacity
	}
	if capacity > s.MaxCapacity {
		// The remaining servers are protected and end in no known order, so each counts as
		// having their mean capacity.
		fitting, _ := serversIn(s.MaxCapacity, replicas, capacity)
		needed, exact := serversIn(s.MinCapacity, replicas, capacity)
		if !exact {
			needed++
		}
		if needed > fitting {
			return result{replicas: needed, limit: s.minimum()}
		}
		replicas = fitting
	}
	return result{replicas: max(replicas, 1), limit: s.maximum()}
}

// serversIn returns how many equal servers, which have the capacity total between
// them, fit into a smaller amount, and whether they fill it.
func serversIn(amount int64, servers int, total int64) (_ int, exact bool) {
	product := new(big.Int).Mul(big.NewInt(int64(servers)), big.NewInt(amount))
	quotient, remainder := product.QuoRem(product, big.NewInt(total), new(big.Int))
	return int(quotient.Int64()), remainder.Sign() == 0
}

func (s capacityState) shrinkToBuffer(buffer int64) result {
	r, free, capacity := result{replicas: s.replicas}, s.total.Available(), s.total.Capacity
	for _, server := range s.candidates {
		free, capacity = free-server.Available(), capacity-server.Capacity
		if r.replicas <= 1 || free < buffer {
			break
		}
		if capacity < s.MinCapacity {
			r.limit = s.minimum()
			break
		}
		r.replicas--
	}
	return r
}

// bufferFor returns what a buffer holds beyond the allocated, at most the largest int64.
func bufferFor(size api.BufferSize, allocated int64) int64 {
	if !size.Percent {
		return size.Value
	}
	// ceil(100a / (100 − p)) − a is ceil(pa / (100 − p)), taken in two parts so that no product overflows.
	percent, rest := size.Value, 100-size.Value
	whole, part := allocated/rest, divideUp(allocated%rest*percent, rest)
	if whole > (math.MaxInt64-part)/percent {
		return math.MaxInt64
	}
	return whole*percent + part
}

func divideUp(dividend, divisor int64) int64 { return dividend/divisor + min(dividend%divisor, 1) }
