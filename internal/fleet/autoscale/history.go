package autoscale

import (
	"slices"
	"time"
)

// history holds the results that can still be the largest within scaleDownDelay. Each is later
// and smaller than the one before it.
type history []pastResult

type pastResult struct {
	replicas int
	at       time.Time
}

// add notes a result, and returns the largest of the period that ends with it.
func (h *history) add(replicas int, now time.Time, period time.Duration) (largest int) {
	*h = slices.DeleteFunc(*h, func(past pastResult) bool { return past.replicas <= replicas || now.Sub(past.at) >= period })
	*h = append(*h, pastResult{replicas, now})
	return (*h)[0].replicas
}
