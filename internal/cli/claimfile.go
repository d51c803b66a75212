package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/manifest"
	"github.com/portd/portd/internal/retry"
)

// claimFromFile claims by a GameServerAllocation. request has the flags and arguments, and gains the rest.
func claimFromFile(ctx context.Context, s session, path string, request *api.ClaimRequest, wait time.Duration) (api.Server, error) {
	allocation, err := readInput(s.command, path, manifest.ReadAllocation)
	if err != nil {
		return api.Server{}, err
	}
	if allocation.Warning != "" {
		s.command.PrintErrln("Warning: " + allocation.Warning)
	}
	addAllocation(request, allocation.Claim)
	if len(request.Sets) == 0 {
		if request.Sets, err = setsToSelectFrom(ctx, s, request.Selectors); err != nil {
			return api.Server{}, err
		}
	}
	requests := splitClaim(*request)
	if len(requests) == 1 {
		return claim(ctx, s, requests[0], wait)
	}
	pauses := retry.NewBackoff(50*time.Millisecond, time.Second).WithJitter(0.5)
	deadline := time.Now().Add(wait)
	for {
		server, err := claimFirst(ctx, s, requests)
		if !errors.Is(err, api.ErrNoServerReady) || api.AsError(err).Reason == api.ReasonNoSuchSet || !time.Now().Before(deadline) {
			return server, err
		}
		retry.Sleep(ctx, min(pauses.Next(), time.Until(deadline)))
	}
}

// addAllocation gives a request what a file says. Where the flags say it too, they win.
func addAllocation(request *api.ClaimRequest, file api.ClaimRequest) {
	request.Selectors = file.Selectors
	request.Scheduling = cmp.Or(request.Scheduling, file.Scheduling)
	if len(request.Priorities) == 0 {
		request.Priorities = file.Priorities
	}
	request.Labels, request.Annotations = overlaid(file.Labels, request.Labels), overlaid(file.Annotations, request.Annotations)
	request.Counters, request.Lists = overlaid(file.Counters, request.Counters), overlaid(file.Lists, request.Lists)
}

func overlaid[M ~map[string]V, V any](under, over M) M {
	all := M{}
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}

// setsToSelectFrom returns the sets that the selectors name, or all sets if one of them names none.
func setsToSelectFrom(ctx context.Context, s session, selectors []api.Selector) (sets []string, _ error) {
	for _, selector := range selectors {
		name := selector.Set()
		if name == "" {
			return allSets(ctx, s)
		}
		if _, err := api.NormalizeName("the label "+api.FleetLabel, name); err != nil {
			return nil, err
		}
		if !slices.Contains(sets, name) {
			sets = append(sets, name)
		}
	}
	return sets, nil
}

func allSets(ctx context.Context, s session) (names []string, _ error) {
	for set, err := range s.Sets(ctx) {
		if err != nil {
			return nil, err
		}
		names = append(names, set.Name)
	}
	if len(names) == 0 {
		return nil, api.Errorf(api.ErrNoServerReady, "there are no sets to claim from; apply a Fleet first")
	}
	return names, nil
}

// splitClaim returns the requests to try in turn, so that the first selector which matches in any set wins.
// One request would go set by set instead.
//
// The requests share the id, and each names the first set. So a repeat finds the server that any of them took.
func splitClaim(whole api.ClaimRequest) (requests []api.ClaimRequest) {
	if len(whole.Sets) == 1 {
		return []api.ClaimRequest{whole}
	}
	for i := range whole.Selectors {
		for others := range slices.Chunk(whole.Sets[1:], api.MaxClaimSets-1) {
			part := whole
			part.Selectors, part.Sets = whole.Selectors[i:i+1], slices.Concat(whole.Sets[:1], others)
			requests = append(requests, part)
		}
	}
	return requests
}

// claimFirst goes on only after a certain refusal, as an unknown outcome may have taken a server.
func claimFirst(ctx context.Context, s session, requests []api.ClaimRequest) (server api.Server, err error) {
	for _, request := range requests {
		if server, err = s.Claim(ctx, request); !errors.Is(err, api.ErrNoServerReady) {
			break
		}
	}
	return server, err
}
