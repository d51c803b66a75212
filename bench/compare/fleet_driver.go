package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/retry"
)

const (
	// driverConns is how many writes a scenario has in flight.
	driverConns = 16
	// A member is at rest once it has used less than restingCPU in a restWindow.
	restWindow, restingCPU = 100 * time.Millisecond, 3 * time.Millisecond
)

// A driver sends a scenario's requests to one member, and reads that member's CPU time.
type driver struct {
	*client.Client
	member *portdMember
	http   *http.Client
}

func newDriver(member *portdMember) *driver {
	return &driver{member.client(), member, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: driverConns}}}
}

// putAll writes n objects. It does not decode the answers, as that could take
// more of the shared cores than the member does.
func putAll[T any](ctx context.Context, d *driver, n int, object func(i int) (path string, body T)) error {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(driverConns)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		writes.Go(func() error {
			path, body := object(i)
			encoded, err := json.Marshal(body)
			if err != nil {
				return err
			}
			return d.put(ctx, path, encoded)
		})
	}
	return writes.Wait()
}

// put repeats a request that the member asks to have repeated.
func (d *driver) put(ctx context.Context, path string, body []byte) error {
	for {
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+d.member.addr()+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		response, err := d.http.Do(request)
		if err != nil {
			return err
		}
		var refusal []byte
		if response.StatusCode == http.StatusOK {
			_, err = io.Copy(io.Discard, response.Body)
		} else {
			refusal, err = io.ReadAll(response.Body)
		}
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		switch response.StatusCode {
		case http.StatusOK:
			return nil
		case http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			if err := pause(ctx, restWindow); err != nil {
				return err
			}
		default:
			return fmt.Errorf("PUT %s answered %s: %s", path, response.Status, refusal)
		}
	}
}

func pause(ctx context.Context, length time.Duration) error {
	if retry.Sleep(ctx, length) {
		return nil
	}
	return context.Cause(ctx)
}

// poll returns once a cheap check passes. It asks ever less often, so that it
// is at most 3% late, and ten times the wait takes few more requests.
func poll(ctx context.Context, check func() error) error {
	began := time.Now()
	for {
		unmet := check()
		if unmet == nil {
			return nil
		}
		if err := pause(ctx, max(time.Since(began)/32, 10*time.Millisecond)); err != nil {
			return errors.Join(unmet, err)
		}
	}
}

// rest waits until the member is at rest, and returns its CPU time. It sends no request.
func (d *driver) rest(ctx context.Context) (time.Duration, error) {
	before := -restingCPU
	for {
		spent, err := processCPUTime(d.member.process.handle.Pid)
		if err != nil || spent-before < restingCPU {
			return spent, err
		}
		before = spent
		if err := pause(ctx, restWindow); err != nil {
			return 0, fmt.Errorf("the member is still at work: %w", err)
		}
	}
}

// measure returns the time that work takes, and the member's CPU time from its
// start until the member is at rest and verify passes. The call of verify that
// passes is not counted, so it may read everything.
func (d *driver) measure(ctx context.Context, work, verify func() error) (outcome, error) {
	before, err := d.rest(ctx)
	if err != nil {
		return outcome{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return outcome{}, err
	}
	result := outcome{elapsed: time.Since(began)}
	err = poll(ctx, func() error {
		after, err := d.rest(ctx)
		if err != nil {
			return err
		}
		result.cpu = after - before
		return verify()
	})
	return result, err
}

// expect returns an error unless exactly want of the items match.
func expect[T any](want int, what string, items iter.Seq2[T, error], matches func(T) bool) error {
	got := 0
	for item, err := range items {
		if err != nil {
			return err
		}
		if matches(item) {
			got++
		}
	}
	if got != want {
		return fmt.Errorf("there are %d %s, not %d", got, what, want)
	}
	return nil
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
