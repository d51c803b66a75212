package bitmap_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/bitmap"
)

const claimers = 8

// race starts all claimers at once and waits for them.
func race(claim func(claimer int)) {
	start := make(chan struct{})
	var running sync.WaitGroup
	for claimer := range claimers {
		running.Go(func() {
			<-start
			claim(claimer)
		})
	}
	close(start)
	running.Wait()
}

// A fresh set makes the claimers race to install its pages too.
func TestRivalsDrainARangeExactlyOnce(t *testing.T) {
	pool := bitmap.Span{First: 4000, Last: 8300}
	for range 10 {
		var set bitmap.Set
		var grants [portCount]atomic.Int32
		race(func(int) {
			search := bitmap.Search{Spans: []bitmap.Span{pool}}
			for block, ok := set.ClaimNext(search); ok; block, ok = set.ClaimNext(search) {
				grants[block.First].Add(1)
			}
		})
		for port := pool.First; port <= pool.Last; port++ {
			if n := grants[port].Load(); n != 1 {
				t.Fatalf("port %d was granted %d times", port, n)
			}
		}
	}
}

// The blocks overlap in their later words, so that losers roll back while
// others claim the neighbouring bits.
func TestRivalBlocksNeverShareAPort(t *testing.T) {
	var set bitmap.Set
	var owned [portCount]atomic.Bool
	hold := func(block bitmap.Span) {
		for port := block.First; port <= block.Last; port++ {
			if owned[port].Swap(true) {
				t.Errorf("port %d has two owners", port)
			}
		}
		runtime.Gosched()
		if held := bitmap.Count(block, &set); held != block.Len() {
			t.Errorf("a rival cleared %d ports of %v", block.Len()-held, block)
		}
		for port := block.First; port <= block.Last; port++ {
			owned[port].Store(false)
		}
		set.Release(block)
	}

	pool := []bitmap.Span{{First: 3900, Last: 4400}}
	race(func(claimer int) {
		for round := 0; round < 3000 && !t.Failed(); round++ {
			first, count := uint16(3900+(claimer*37+round)%300), []int{1, 70, 150}[round%3]
			if claimer%2 == 0 {
				if block := (bitmap.Span{First: first, Last: first + uint16(count) - 1}); set.Claim(block) {
					hold(block)
				}
			} else if block, ok := set.ClaimNext(bitmap.Search{Spans: pool, From: first, Count: count}); ok {
				hold(block)
			}
		}
	})
	if leaked := bitmap.Count(everyPort, &set); leaked != 0 {
		t.Errorf("%d ports are held after every claim was released or refused", leaked)
	}
}

// Each port needs a page of its own at first, so directories are swapped while rivals write through older ones.
func TestNoPortIsLostWhileRivalsAddPages(t *testing.T) {
	const pages, pagePorts = 128, 512
	for range 50 {
		var set bitmap.Set
		race(func(claimer int) {
			for i := range pages {
				page := (claimer*17 + i*37) % pages
				set.Add(single(uint16(page*pagePorts + claimer)))
			}
		})
		if held := bitmap.Count(everyPort, &set); held != pages*claimers {
			t.Fatalf("the set has %d ports, want %d", held, pages*claimers)
		}
	}
}
