package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/retry"
)

const (
	// driverConns is how many writes a scenario has in flight, and reportConns how many when it stands in for agents.
	driverConns, reportConns = 16, 256
	// A member is at rest once it has used less than restingCPU in a restWindow.
	restWindow, restingCPU = 100 * time.Millisecond, 3 * time.Millisecond
)

// A driver sends a scenario's requests to one member, and reads that member's CPU time.
type driver struct {
	*client.Client
	member *portdMember
	lab    *lab
	opts   options
	// bulk is for the many requests, as it leaves more of the shared cores to the member.
	bulk *fasthttp.HostClient
}

func newDriver(member *portdMember, l *lab, opts options) *driver {
	return &driver{member.client(), member, l, opts, &fasthttp.HostClient{Addr: member.addr()}}
}

// inParallel calls do for 0 to n-1 from some goroutines, until a call fails.
func inParallel(ctx context.Context, goroutines, n int, do func(i int) error) error {
	var next atomic.Int64
	calls, ctx := errgroup.WithContext(ctx)
	for range min(goroutines, n) {
		calls.Go(func() error {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return nil
				}
				if err := do(i); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return calls.Wait()
}

// putAll writes n objects. It does not decode the answers, as that could take
// more of the shared cores than the member does.
func putAll[T any](ctx context.Context, d *driver, n int, object func(i int) (path string, body T)) error {
	return inParallel(ctx, driverConns, n, func(i int) error {
		path, body := object(i)
		encoded, err := json.Marshal(body)
		if err != nil {
			return err
		}
		return d.send(ctx, http.MethodPut, path, encoded, nil)
	})
}

// send repeats a request that the member asks to have repeated. It decodes the answer, unless that is nil.
func (d *driver) send(ctx context.Context, method, path string, body []byte, answer any) error {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI("http://" + d.bulk.Addr + path)
	request.Header.SetMethod(method)
	request.SetBodyRaw(body)
	for {
		if err := d.bulk.DoTimeout(request, response, time.Minute); err != nil {
			return err
		}
		switch status := response.StatusCode(); {
		case status == http.StatusOK && answer == nil:
			return nil
		case status == http.StatusOK:
			return json.Unmarshal(response.Body(), answer)
		case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
			if err := pause(ctx, restWindow); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%s %s answered %d: %s", method, path, status, response.Body())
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

// watch returns the member's CPU time over a period.
func (d *driver) watch(ctx context.Context, period time.Duration) (outcome, error) {
	pid, began := d.member.process.handle.Pid, time.Now()
	before, err := processCPUTime(pid)
	if err != nil {
		return outcome{}, err
	}
	if err := pause(ctx, period); err != nil {
		return outcome{}, err
	}
	after, err := processCPUTime(pid)
	return outcome{cpu: after - before, elapsed: time.Since(began)}, err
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
