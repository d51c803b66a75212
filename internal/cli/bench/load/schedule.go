package load

import (
	"context"
	"math"
	"sync/atomic"
	"time"
)

// longestSleep bounds how long a slow rate can keep a cancelled run waiting.
const longestSleep = 50 * time.Millisecond

// A schedule blocks until a request is to be sent and returns when it was due,
// or false once the run is over. All workers call the same one.
type schedule func() (due instant, ok bool)

func newSchedule(ctx context.Context, cfg Config, start instant) schedule {
	requests := (cfg.Ops + cfg.opsPerRequest() - 1) / cfg.opsPerRequest()
	switch {
	case cfg.Rate > 0:
		perSecond := cfg.Rate / float64(cfg.opsPerRequest())
		if cfg.Duration > 0 {
			requests = int(math.Ceil(perSecond * cfg.Duration.Seconds()))
		}
		return paced(ctx, start, requests, perSecond)
	case cfg.Duration > 0:
		return until(ctx, start.add(cfg.Duration))
	default:
		return counted(ctx, requests)
	}
}

func until(ctx context.Context, end instant) schedule {
	return func() (instant, bool) {
		t := now()
		return t, t < end && ctx.Err() == nil
	}
}

func counted(ctx context.Context, requests int) schedule {
	var taken atomic.Int64 // workers race to add; each sum is one request
	return func() (instant, bool) {
		return now(), taken.Add(1) <= int64(requests) && ctx.Err() == nil
	}
}

// paced gives each request to whichever worker is idle. When none is, requests
// go out late but keep their due times.
func paced(ctx context.Context, start instant, requests int, perSecond float64) schedule {
	dueTimes := make(chan instant)
	go func() {
		defer close(dueTimes)
		for i := 1; i <= requests; i++ {
			due := start.add(time.Duration(float64(i) / perSecond * float64(time.Second)))
			for t := now(); t < due && ctx.Err() == nil; t = now() {
				sleepUntil(min(due, t.add(longestSleep)))
			}
			if ctx.Err() != nil { // the request may not be due yet
				return
			}
			select {
			case dueTimes <- due:
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() (instant, bool) {
		due, ok := <-dueTimes
		return due, ok
	}
}
