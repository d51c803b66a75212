package load

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Each power of two is split into 1<<precisionBits buckets.
const precisionBits = 7

// A histogram counts durations in buckets under 1% wide. Workers record into
// it concurrently. Counts only rise, so a reading meanwhile is merely a little old.
type histogram struct {
	buckets [(64 - precisionBits) << precisionBits]atomic.Int64
}

func (h *histogram) record(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(d>>shift)].Add(1)
}

func (h *histogram) count() int {
	var total int64
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	return int(total)
}

// quantile returns the duration that the share q of the records do not exceed,
// or zero if there are none.
func (h *histogram) quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.count())))
	bucket := 0
	for ; ; bucket++ {
		rank -= h.buckets[bucket].Load()
		if rank <= 0 {
			break
		}
	}
	shift := max(bucket>>precisionBits-1, 0)
	low := time.Duration(bucket-shift<<precisionBits) << shift
	width := time.Duration(1) << shift
	return low + width/2
}
