package client

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
)

// renewalKey is what renewals must have in common to share a request.
type renewalKey struct {
	node string
	// withSerials is here because a request has a serial for every id, or for none.
	withSerials bool
}

// renewedIDOverhead is about what a renewal adds to each id: punctuation and a serial.
const renewedIDOverhead = 20

// renewalFormat has one request in flight, as fewer requests matter more here than a prompt answer.
var renewalFormat = format[api.RenewRequest]{
	inFlight: 1, gatherFor: longestGathering, maxParts: math.MaxInt, merge: mergeRenewals, split: splitRenewal,
}

// renew takes the limits of time from limits.
func (c *Client) renew(ctx context.Context, renew api.RenewRequest, limits request) (api.RenewResponse, error) {
	answer, err := call[api.RenewResponse](ctx, c, c.renewal(renew, limits))
	// A member of feature level 1 knows no serials, and an upgrade must end no lease.
	if refusesSerials(err) && len(renew.Serials) == len(renew.IDs) {
		bare := api.RenewRequest{Node: renew.Node, IDs: renew.IDs}
		return call[api.RenewResponse](ctx, c, c.renewal(bare, limits))
	}
	return answer, err
}

func refusesSerials(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Field == "serials"
}

// renewal returns a request that, if it is valid, may share its first attempt with others for its node.
func (c *Client) renewal(renew api.RenewRequest, r request) request {
	r.method, r.path, r.hedged = http.MethodPost, "/v1/renew", true
	r.body = func(time.Duration) ([]byte, error) { return encode(renew) }
	size := renewedIDOverhead
	for _, id := range renew.IDs {
		size += len(id) + renewedIDOverhead
	}
	if size > maxPartBytes {
		return r
	}
	// A shared request can outlast the call, whose caller may then reuse its slices.
	part := api.RenewRequest{Node: renew.Node, IDs: slices.Clone(renew.IDs), Serials: slices.Clone(renew.Serials)}
	if part.Normalize() != nil {
		return r
	}
	r.firstAttempt = func(ctx context.Context, m *member, r request) outcome {
		return c.renewals.attempt(ctx, m, r, renewalKey{part.Node, part.Serials != nil}, part, size)
	}
	return r
}

func mergeRenewals(parts []api.RenewRequest) request {
	all := api.RenewRequest{Node: parts[0].Node, IDs: []string{}}
	for _, part := range parts {
		all.IDs = append(all.IDs, part.IDs...)
		all.Serials = append(all.Serials, part.Serials...)
	}
	return post("/v1/renew", all)
}

func splitRenewal(parts []api.RenewRequest, answer []byte) ([]outcome, bool) {
	var all api.RenewResponse
	if json.Unmarshal(answer, &all) != nil {
		return nil, false
	}
	missing := serialsOf(all.Missing, parts)
	outcomes := make([]outcome, len(parts))
	for i, part := range parts {
		outcomes[i] = renewalOutcome(part, missing, all)
	}
	return outcomes, true
}

// serialsOf returns, for each of ids, the set of serials with which the parts name it.
func serialsOf(ids []string, parts []api.RenewRequest) map[string]map[uint64]bool {
	serials := make(map[string]map[uint64]bool, len(ids))
	for _, id := range ids {
		serials[id] = map[uint64]bool{}
	}
	for _, part := range parts {
		for i, serial := range part.Serials {
			if set, wanted := serials[part.IDs[i]]; wanted {
				set[serial] = true
			}
		}
	}
	return serials
}

func renewalOutcome(part api.RenewRequest, missing map[string]map[uint64]bool, all api.RenewResponse) outcome {
	own := api.RenewResponse{Missing: []string{}, NeedsSync: all.NeedsSync, Draining: all.Draining}
	for _, id := range part.IDs {
		switch serials, isMissing := missing[id]; {
		case !isMissing:
			own.Renewed++
		case len(serials) > 1:
			// The answer does not say which of the serials is missing.
			return outcome{err: errSendAlone}
		default:
			own.Missing = append(own.Missing, id)
		}
	}
	answer, err := encode(own)
	return outcome{answer: answer, err: err}
}
