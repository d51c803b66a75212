package sdk

import (
	"context"
	"math"
	"slices"

	"connectrpc.com/connect"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
)

// The calls of agones.dev.sdk.beta.SDK.

// refused is the code with which Agones refuses a change to a counter, a list or the players.
const refused = connect.CodeUnknown

func counterOf(server api.Server, name string) (*agones.Counter, error) {
	counter, found := server.Counters[name]
	if !found {
		return nil, agones.Errorf(refused, "the server has no counter %.256q; add it to the set's template", name)
	}
	return &agones.Counter{Name: name, Count: counter.Count, Capacity: counter.Capacity}, nil
}

func listOf(server api.Server, name string) (*agones.List, error) {
	list, found := server.Lists[name]
	if !found {
		return nil, agones.Errorf(refused, "the server has no list %.256q; add it to the set's template", name)
	}
	return &agones.List{Name: name, Capacity: list.Capacity, Values: list.Values}, nil
}

func (l *Listener) getCounter(_ context.Context, request *agones.Name) (*agones.Counter, error) {
	return counterOf(l.server(), request.Name)
}

func (l *Listener) getList(_ context.Context, request *agones.Name) (*agones.List, error) {
	return listOf(l.server(), request.Name)
}

func (l *Listener) updateCounter(ctx context.Context, request *agones.UpdateCounterRequest) (*agones.Counter, error) {
	update := request.GetCounterUpdateRequest()
	server, err := l.submit(ctx, refused, func(shown api.Server) (*Call, error) {
		counter, err := counterOf(shown, update.GetName())
		if err != nil {
			return nil, err
		}
		change, err := counterChange(counter, update)
		if err != nil {
			return nil, err
		}
		return &Call{Change: api.ServerChange{Counters: map[string]api.CounterChange{update.Name: change}}}, nil
	})
	if err != nil {
		return nil, err
	}
	return counterOf(server, update.Name)
}

// counterChange refuses a count below 0, at which portd's Decrement would just stop.
func counterChange(counter *agones.Counter, update *agones.CounterUpdate) (change api.CounterChange, _ error) {
	count := counter.Count
	if update.Capacity != nil {
		change.Capacity, count = &update.Capacity.Value, min(count, update.Capacity.Value)
	}
	if update.Count != nil {
		change.Count, count = &update.Count.Value, update.Count.Value
	}
	switch diff := update.CountDiff; {
	case diff > 0:
		change.Action, change.Amount = api.Increment, &diff
	case diff < 0 && (diff == math.MinInt64 || -diff > count):
		return change, agones.Errorf(refused, "the counter %q is at %d, and cannot go below 0", counter.Name, count)
	case diff < 0:
		change.Action, change.Amount = api.Decrement, new(-diff)
	}
	return change, nil
}

// changeList makes the call that build returns for the list as the game sees it.
func (l *Listener) changeList(ctx context.Context, name string, build func(*agones.List) (Call, error)) (*agones.List, error) {
	server, err := l.submit(ctx, refused, func(shown api.Server) (*Call, error) {
		list, err := listOf(shown, name)
		if err != nil {
			return nil, err
		}
		call, err := build(list)
		if err != nil {
			return nil, err
		}
		return &call, nil
	})
	if err != nil {
		return nil, err
	}
	return listOf(server, name)
}

func listCall(name string, change api.ListChange) Call {
	return Call{Change: api.ServerChange{Lists: map[string]api.ListChange{name: change}}}
}

func (l *Listener) addListValue(ctx context.Context, request *agones.ListValue) (*agones.List, error) {
	return l.changeList(ctx, request.Name, func(list *agones.List) (Call, error) {
		if slices.Contains(list.Values, request.Value) {
			return Call{}, agones.Errorf(refused, "the list %q already has %.256q", list.Name, request.Value)
		}
		return listCall(list.Name, api.ListChange{AddValues: []string{request.Value}}), nil
	})
}

func (l *Listener) removeListValue(ctx context.Context, request *agones.ListValue) (*agones.List, error) {
	return l.changeList(ctx, request.Name, func(list *agones.List) (Call, error) {
		if !slices.Contains(list.Values, request.Value) {
			return Call{}, agones.Errorf(refused, "the list %q does not have %.256q", list.Name, request.Value)
		}
		return listCall(list.Name, api.ListChange{DeleteValues: []string{request.Value}}), nil
	})
}

func (l *Listener) updateList(ctx context.Context, request *agones.UpdateListRequest) (*agones.List, error) {
	wanted, mask := request.GetList(), request.GetUpdateMask().GetPaths()
	if wanted == nil || len(mask) > 0 && !request.UpdateMask.IsValid(wanted) {
		return nil, agones.Errorf(refused, "give a list, and an update_mask that names capacity, values or both")
	}
	return l.changeList(ctx, wanted.Name, func(list *agones.List) (Call, error) {
		var change api.ListChange
		// Node's setListCapacity sends an empty mask.
		if slices.Contains(mask, "capacity") || len(mask) == 0 && wanted.Capacity != 0 {
			change.Capacity = &wanted.Capacity
		}
		if !slices.Contains(mask, "values") {
			return listCall(list.Name, change), nil
		}
		change.AddValues = withoutRepeats(wanted.Values)
		if change.Capacity != nil && 0 <= wanted.Capacity && wanted.Capacity < min(list.Capacity, int64(len(change.AddValues))) {
			change.AddValues = slices.Clone(change.AddValues[:wanted.Capacity])
		}
		call := listCall(list.Name, change)
		call.Replaces = list.Name
		return call, nil
	})
}

func withoutRepeats(values []string) (distinct []string) {
	seen := map[string]bool{}
	for _, value := range values {
		if !seen[value] {
			seen[value], distinct = true, append(distinct, value)
		}
	}
	return distinct
}
