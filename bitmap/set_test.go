package bitmap_test

import (
	"math"
	"testing"

	"github.com/portd/portd/bitmap"
)

func TestEqualComparesPortsNotPages(t *testing.T) {
	for _, port := range []uint16{0, 63, 64, 4095, 4096, 65535} {
		var used, empty bitmap.Set
		used.Add(single(port))
		if used.Equal(&empty) || empty.Equal(&used) {
			t.Errorf("a set with port %d equals the empty set", port)
		}
		used.Release(single(port))
		if !used.Equal(&empty) || !empty.Equal(&used) {
			t.Errorf("a set that gave back port %d differs from the empty set", port)
		}
	}
}

func TestClaimNextTakesAtMostEveryPort(t *testing.T) {
	for count, fits := range map[int]bool{portCount: true, portCount + 1: false, math.MaxInt: false} {
		var set bitmap.Set
		block, ok := set.ClaimNext(bitmap.Search{Spans: []bitmap.Span{everyPort}, From: 65535, Count: count})
		if ok != fits || ok && block != everyPort {
			t.Errorf("a block of %d = %v, %t; want %t", count, block, ok, fits)
		}
	}
}

func TestClaimAndReleaseDoNotAllocate(t *testing.T) {
	var set, avoid bitmap.Set
	acrossPages := bitmap.Span{First: 4000, Last: 4200}
	// AllocsPerRun does not count its first call, which makes the pages.
	allocations := testing.AllocsPerRun(100, func() {
		claimed := set.Claim(acrossPages)
		block, found := set.ClaimNext(bitmap.Search{
			Spans: []bitmap.Span{{First: 4000, Last: 5000}}, Count: 100, Align: 2, Avoid: []*bitmap.Set{&avoid},
		})
		if !claimed || !found {
			t.Fatalf("Claim = %t, ClaimNext = %t on an empty set", claimed, found)
		}
		set.Release(block)
		set.Release(acrossPages)
	})
	if allocations != 0 {
		t.Errorf("%v allocations a round, want 0", allocations)
	}
}
