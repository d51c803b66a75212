package client

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
)

// batchOp is an allocate or a free, as a part of a batch.
type batchOp struct {
	name string
	body []byte
}

const (
	// crowdedCalls is how many allocates and frees at once make batches pay. With fewer, a call
	// loses more by waiting for a batch than it saves, as members commit lone calls together anyway.
	crowdedCalls = 32
	// opOverhead is what a batch adds to the body of an op, at most.
	opOverhead = len(`{"allocate":},`)
)

// batchFormat has a second request in flight, so that a member has work while the first one's answer travels.
var batchFormat = format[batchOp]{
	inFlight: 2, gatherFor: longestGathering, maxParts: api.MaxBatchOps, merge: mergeOps, split: splitResults,
}

// batchable lets a valid allocate or free start at the leader of its node's
// shard and share a batch there. A batch is as slow as its slowest shard, so each
// has only one, and calls go alone until the shards are known.
func (c *Client) batchable(r request, name, node string) request {
	body, err := r.body(0)
	if err != nil {
		return r
	}
	r.body = fixedBody(body)
	shard := c.shards.of(node)
	leader := shard.usableLeader()
	r.firstMember = leader
	r.firstAttempt = func(ctx context.Context, m *member, r request) (result outcome) {
		calls := c.shards.enter()
		defer c.shards.leave()
		if m == leader && !r.unrepeatable {
			var release func()
			ctx, release = c.untilOvertaken(ctx, m)
			defer release()
		}
		if shard != nil && calls >= crowdedCalls {
			result = c.batches.attempt(ctx, m, r, shard.id, batchOp{name, body}, len(body)+opOverhead)
		} else {
			result = c.attempt(ctx, m, r, 0)
		}
		if m == leader && isLostLeader(result.err) {
			c.shards.forgetLeader(shard)
		}
		return result
	}
	return r
}

func mergeOps(ops []batchOp) request {
	size := len(`{"ops":[]}`)
	for _, op := range ops {
		size += len(op.body) + opOverhead
	}
	body := append(make([]byte, 0, size), `{"ops":[`...)
	for i, op := range ops {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(append(append(body, `{"`...), op.name...), `":`...)
		body = append(append(body, op.body...), '}')
	}
	return request{method: http.MethodPost, path: "/v1/batch", body: fixedBody(append(body, "]}"...))}
}

// The answers to a free.
var freedAnswer, notFreedAnswer = []byte(`{"freed":true}`), []byte(`{"freed":false}`)

func splitResults(ops []batchOp, answer []byte) ([]outcome, bool) {
	var batch struct {
		Results []struct {
			// Lease is left for its caller to decode, so that the callers share that work.
			Lease jsontext.Value `json:"lease"`
			Freed bool           `json:"freed"`
			Error *api.Error     `json:"error"`
		} `json:"results"`
	}
	if json.Unmarshal(answer, &batch) != nil || len(batch.Results) != len(ops) {
		return nil, false
	}
	outcomes := make([]outcome, len(ops))
	for i, result := range batch.Results {
		switch {
		case result.Error != nil:
			outcomes[i].err = result.Error
		case result.Lease != nil:
			outcomes[i].answer = result.Lease
		case result.Freed:
			outcomes[i].answer = freedAnswer
		default:
			outcomes[i].answer = notFreedAnswer
		}
	}
	return outcomes, true
}
