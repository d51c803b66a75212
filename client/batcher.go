package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
)

const (
	// batchesInFlight is few, so that calls gather behind them. There is no timer.
	batchesInFlight = 2
	// A batch of the largest calls stays below the API's limit on a body.
	maxBatchedCalls = 256
	maxBatchedBytes = 8 << 10
)

// batcher makes the attempts of concurrent allocates and frees at one member
// into batches. Retries remain each call's own.
type batcher struct {
	client *Client
	member *member

	mu      sync.Mutex
	waiting []*batchedCall
	senders int
}

type batchedCall struct {
	op   string
	body []byte
	// The sender sets the outcome, and then closes done.
	outcome
	done chan struct{}
}

// attempt is [Client.attempt] for a request that can be an op of a batch.
func (b *batcher) attempt(ctx context.Context, r request) outcome {
	body, err := r.body(0)
	if err != nil {
		return outcome{err: err}
	}
	if len(body) > maxBatchedBytes {
		return b.client.attempt(ctx, b.member, r, 0)
	}
	call := &batchedCall{op: r.batchOp, body: body, done: make(chan struct{})}
	b.add(call)
	select {
	case <-call.done:
		return call.outcome
	case <-ctx.Done():
		if b.withdraw(call) {
			return outcome{err: &unanswered{api.ErrUnavailable, ctx.Err()}}
		}
		return outcome{err: r.lost(ctx.Err())}
	}
}

func (b *batcher) add(call *batchedCall) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting = append(b.waiting, call); b.senders < batchesInFlight {
		b.senders++
		go func() {
			for calls := b.take(); len(calls) > 0; calls = b.take() {
				b.send(calls)
			}
		}()
	}
}

// withdraw reports whether a call was still waiting, and so will never be sent.
func (b *batcher) withdraw(call *batchedCall) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	place := slices.Index(b.waiting, call)
	if place >= 0 {
		b.waiting = slices.Delete(b.waiting, place, place+1)
	}
	return place >= 0
}

// take returns the next batch. If there is none, the sender must end.
func (b *batcher) take() []*batchedCall {
	b.mu.Lock()
	defer b.mu.Unlock()
	calls := slices.Clone(b.waiting[:min(len(b.waiting), maxBatchedCalls)])
	if b.waiting = slices.Delete(b.waiting, 0, len(calls)); len(calls) == 0 {
		b.senders--
	}
	return calls
}

// batchedResult leaves a lease for its caller to decode.
type batchedResult struct {
	Lease jsontext.Value `json:"lease"`
	Freed bool           `json:"freed"`
	Error *api.Error     `json:"error"`
}

func (b *batcher) send(calls []*batchedCall) {
	results, retryAfter, err := b.exchange(calls)
	if silence, ok := errors.AsType[*unanswered](err); ok {
		b.turnAway(silence.cause)
	}
	for i, call := range calls {
		switch {
		case err != nil:
			call.retryAfter, call.err = retryAfter, err
		case results[i].Error != nil:
			call.err = results[i].Error
		case results[i].Lease != nil:
			call.answer = results[i].Lease
		default:
			call.answer, call.err = encode(api.FreeResponse{Freed: results[i].Freed})
		}
		close(call.done)
	}
}

// turnAway fails the calls that wait for a member which does not answer. They
// can then try another, and are certainly not applied.
func (b *batcher) turnAway(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, call := range b.waiting {
		call.err = &unanswered{api.ErrUnavailable, cause}
		close(call.done)
	}
	b.waiting = nil
}

// exchange has no caller's context, as the batch is all of theirs. The attempt limits its time.
func (b *batcher) exchange(calls []*batchedCall) (_ []batchedResult, retryAfter time.Duration, _ error) {
	ops := make([][]byte, len(calls))
	for i, call := range calls {
		ops[i] = fmt.Appendf(nil, `{"%s":%s}`, call.op, call.body)
	}
	r := request{method: http.MethodPost, path: "/v1/batch", body: func(time.Duration) ([]byte, error) {
		return fmt.Appendf(nil, `{"ops":[%s]}`, bytes.Join(ops, []byte(","))), nil
	}}
	result := b.client.attempt(context.Background(), b.member, r, 0)
	if result.err != nil {
		return nil, result.retryAfter, result.err
	}
	var answer struct {
		Results []batchedResult `json:"results"`
	}
	if json.Unmarshal(result.answer, &answer) != nil || len(answer.Results) != len(calls) {
		return nil, 0, r.lost(fmt.Errorf("%s did not answer a batch as portd does: %.200q", b.member.url, result.answer))
	}
	return answer.Results, 0, nil
}
