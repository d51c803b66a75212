package autoscale

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/autoscale/schedule"
)

// errInactive says that no schedule of the policy applies now. It is not a failure.
var errInactive = errors.New("no schedule is active")

// result is what a policy decided.
type result struct {
	replicas int
	// keep says that the policy wants the set left as it is, whatever earlier results were.
	keep bool
	// limit is the bound that applied, if any.
	limit bound
	// policy is what the status shows as lastAppliedPolicy.
	policy string
}

// bound is a field of a policy, with its value.
type bound struct {
	name  string
	value int64
}

func (b bound) applied() bool { return b != bound{} }

// policyInput is all that a policy decides from.
type policyInput struct {
	set api.Set
	// ended is that of the set's census.
	ended int
	// candidates has, for each of the policy's keys, the values of the set's
	// unprotected servers in scale-down order.
	candidates map[api.Priority][]api.Counter
	now        time.Time
	// ask calls a webhook.
	ask func(context.Context, *api.WebhookPolicy, api.Set) (result, error)
}

// decide applies a normalized policy. Its errors keep the same text for as long as their cause
// lasts, so that a repeat does not add an event.
func (s policyInput) decide(ctx context.Context, policy *api.Policy) (r result, err error) {
	switch policy.Type {
	case api.PolicyBuffer:
		r = decideBuffer(policy.Buffer, s.set.Status.AllocatedReplicas)
	case api.PolicyWebhook:
		r, err = s.ask(ctx, policy.Webhook, s.set)
	case api.PolicyCounter:
		r, err = s.decideCapacity(api.ByCounter, policy.Counter)
	case api.PolicyList:
		r, err = s.decideCapacity(api.ByList, policy.List)
	case api.PolicySchedule:
		if !schedule.ActiveAt(policy.Schedule, s.now) {
			return result{}, errInactive
		}
		r, err = s.decide(ctx, &policy.Schedule.Policy)
	case api.PolicyChain:
		return s.decideChain(ctx, policy.Chain)
	default:
		err = fmt.Errorf("this version of portd has no policy of the type %q", policy.Type)
	}
	r.policy = string(policy.Type)
	return r, err
}

func (s policyInput) decideChain(ctx context.Context, chain []api.ChainEntry) (result, error) {
	var failures []string
	for _, entry := range chain {
		r, err := s.decide(ctx, &entry.Policy)
		if err == nil {
			r.policy = fmt.Sprintf("%s:%s:%s", api.PolicyChain, entry.ID, entry.Type)
			return r, nil
		}
		if !errors.Is(err, errInactive) {
			failures = append(failures, fmt.Sprintf("entry %s: %v", entry.ID, err))
		}
	}
	if failures == nil {
		return result{}, errInactive
	}
	return result{}, fmt.Errorf("every active entry of the chain failed; %s", strings.Join(failures, "; "))
}

func decideBuffer(policy *api.BufferPolicy, allocated int) result {
	wanted := int64(allocated) + bufferFor(policy.BufferSize, int64(allocated))
	least, most := int64(policy.MinReplicas), int64(policy.MaxReplicas)
	switch {
	case wanted < least:
		return result{replicas: policy.MinReplicas, limit: bound{"minReplicas", least}}
	case wanted > most:
		return result{replicas: policy.MaxReplicas, limit: bound{"maxReplicas", most}}
	default:
		return result{replicas: int(wanted)}
	}
}

// appendKeys appends the counters and lists that a policy may look at, each once.
func appendKeys(keys []api.Priority, policy *api.Policy) []api.Priority {
	var key api.Priority
	switch policy.Type {
	case api.PolicyCounter:
		key = api.Priority{Type: api.ByCounter, Key: policy.Counter.Key}
	case api.PolicyList:
		key = api.Priority{Type: api.ByList, Key: policy.List.Key}
	case api.PolicySchedule:
		return appendKeys(keys, &policy.Schedule.Policy)
	default:
		for _, entry := range policy.Chain {
			keys = appendKeys(keys, &entry.Policy)
		}
		return keys
	}
	if slices.Contains(keys, key) {
		return keys
	}
	return append(keys, key)
}
