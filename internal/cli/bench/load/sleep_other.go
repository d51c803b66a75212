//go:build !linux

package load

import "time"

func sleepUntil(t instant) { time.Sleep(t.since(now())) }
