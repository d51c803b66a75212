package bench

import (
	"math/rand/v2"
	"testing"

	"github.com/portd/portd/bitmap"
)

var wideRange = []bitmap.Span{{First: 10000, Last: 59999}}

// filled returns a set that holds the given share of wideRange, scattered.
func filled(share float64) *bitmap.Set {
	set, span := new(bitmap.Set), wideRange[0]
	set.Add(span)
	for _, offset := range rand.New(rand.NewPCG(1, 1)).Perm(span.Len())[int(share*float64(span.Len())):] {
		port := span.First + uint16(offset)
		set.Release(bitmap.Span{First: port, Last: port})
	}
	return set
}

// An op is a claim from a moving cursor, and its release.
func BenchmarkBitmap(b *testing.B) {
	for _, c := range []struct {
		name         string
		share        float64
		count, align int
	}{
		{"empty", 0, 1, 1},
		{"99%-full", 0.99, 1, 1},
		{"half-full/aligned-pair", 0.5, 2, 2},
	} {
		b.Run(c.name, func(b *testing.B) {
			set := filled(c.share)
			search := bitmap.Search{Spans: wideRange, Count: c.count, Align: c.align}
			b.ReportAllocs()
			for b.Loop() {
				claimAndRelease(b, set, &search)
			}
		})
	}

	b.Run("contended", func(b *testing.B) {
		set := filled(0)
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			search := bitmap.Search{Spans: wideRange}
			for pb.Next() {
				claimAndRelease(b, set, &search)
			}
		})
	})
}

func claimAndRelease(b *testing.B, set *bitmap.Set, search *bitmap.Search) {
	block, ok := set.ClaimNext(*search)
	if !ok {
		b.Error("no block is free")
	}
	search.From = block.Last + 1
	set.Release(block)
}
