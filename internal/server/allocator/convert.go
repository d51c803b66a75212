package allocator

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
)

// claimOf returns the claim that a request stands for. The names of enums are those of the API,
// letter case aside. An unknown one becomes its number, which the claim's own check refuses.
func claimOf(request *agones.AllocationRequest) api.ClaimRequest {
	metadata := cmp.Or(request.Metadata, request.MetaPatch)
	claim := api.ClaimRequest{
		Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(),
		Counters: convertMap(request.Counters, func(action *agones.CounterAction) api.CounterChange {
			return api.CounterChange{
				Action: api.CounterAction(action.GetAction().GetValue()), Amount: optional(action.GetAmount()), Capacity: optional(action.GetCapacity()),
			}
		}),
		Lists: convertMap(request.Lists, func(action *agones.ListAction) api.ListChange {
			return api.ListChange{AddValues: action.GetAddValues(), DeleteValues: action.GetDeleteValues(), Capacity: optional(action.GetCapacity())}
		}),
	}
	// Packed cannot be told from no value, so it leaves the set's.
	if request.Scheduling != agones.AllocationRequest_Packed {
		claim.Scheduling = api.Scheduling(request.Scheduling.String())
	}
	for _, p := range request.Priorities {
		claim.Priorities = append(claim.Priorities, api.Priority{Type: api.PriorityType(p.Type.String()), Key: p.Key, Order: api.Order(p.Order.String())})
	}
	selectors := request.GameServerSelectors
	if len(selectors) == 0 {
		selectors = append(slices.Clip(request.PreferredGameServerSelectors), request.RequiredGameServerSelector)
	}
	for _, selector := range selectors {
		claim.Selectors = append(claim.Selectors, selectorOf(selector))
	}
	return claim
}

// selectorOf takes nil for any Ready server.
func selectorOf(from *agones.GameServerSelector) api.Selector {
	selector := api.Selector{
		MatchLabels: from.GetMatchLabels(), GameServerState: api.ServerState(from.GetGameServerState().String()),
		Counters: convertMap(from.GetCounters(), func(c *agones.CounterSelector) api.CounterSelector {
			return api.CounterSelector{MinCount: c.GetMinCount(), MaxCount: c.GetMaxCount(), MinAvailable: c.GetMinAvailable(), MaxAvailable: c.GetMaxAvailable()}
		}),
		Lists: convertMap(from.GetLists(), func(l *agones.ListSelector) api.ListSelector {
			return api.ListSelector{ContainsValue: l.GetContainsValue(), MinAvailable: l.GetMinAvailable(), MaxAvailable: l.GetMaxAvailable()}
		}),
	}
	for _, e := range from.GetMatchExpressions() {
		selector.MatchExpressions = append(selector.MatchExpressions, api.Expression{Key: e.Key, Operator: api.Operator(e.Operator.String()), Values: e.Values})
	}
	return selector
}

func answerOf(server *api.Server) *agones.AllocationResponse {
	return &agones.AllocationResponse{
		GameServerName: server.Name, NodeName: server.Node, Source: "local",
		Address: server.Address, Addresses: agones.AddressesOf(server), Ports: agones.PortsOf(server),
		Metadata: &agones.Metadata{Labels: agones.LabelsOf(server), Annotations: agones.AnnotationsOf(server, cmp.Or(server.Claim, &api.ServerClaim{}).At)},
		Counters: convertMap(server.Counters, func(c api.Counter) *agones.AllocatedCounter {
			return &agones.AllocatedCounter{Count: wrapperspb.Int64(c.Count), Capacity: wrapperspb.Int64(c.Capacity)}
		}),
		Lists: convertMap(server.Lists, func(l api.ValueList) *agones.AllocatedList {
			return &agones.AllocatedList{Values: l.Values, Capacity: wrapperspb.Int64(l.Capacity)}
		}),
	}
}

func convertMap[From, To any](from map[string]From, convert func(From) To) map[string]To {
	if len(from) == 0 {
		return nil
	}
	to := make(map[string]To, len(from))
	for key, value := range from {
		to[key] = convert(value)
	}
	return to
}

func optional(number *wrapperspb.Int64Value) *int64 {
	if number == nil {
		return nil
	}
	return &number.Value
}
