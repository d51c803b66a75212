package load

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQuantilesMatchASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h histogram
	sorted := []time.Duration{0, math.MaxInt64}
	for range 10_000 {
		sorted = append(sorted, time.Duration(random.Int64()>>random.IntN(63)))
	}
	for _, d := range sorted {
		h.record(d)
	}
	slices.Sort(sorted)

	for percent := 1; percent <= 100; percent++ {
		q := float64(percent) / 100
		want := sorted[int(math.Ceil(q*float64(len(sorted))))-1]
		if got := h.quantile(q); (got - want).Abs() > want/200 {
			t.Errorf("quantile(%v) = %d, want %d to within 0.5%%", q, got, want)
		}
	}
}
