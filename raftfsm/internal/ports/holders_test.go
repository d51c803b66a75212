package ports

import (
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/portd/portd/api"
)

func static(hostIP string, first, count int) api.Port {
	return api.Port{PortPolicy: api.Static, Protocol: api.TCP, HostIP: hostIP, HostPort: first, Count: count}
}

// randomBlock returns a block of any order of length, which starts near one of a few ports.
func randomBlock(rng *rand.Rand, hostIP string) api.Port {
	first := []int{1, 4000, 32700, 65000}[rng.IntN(4)] + rng.IntN(200)
	p := static(hostIP, first, min(1+rng.IntN(1<<rng.IntN(17)), api.MaxPort-first+1))
	p.Protocol = []api.Protocol{api.TCP, api.UDP, api.SCTP, api.TCPUDP}[rng.IntN(4)]
	return p
}

func TestTableAndIndexAgreeWithAScan(t *testing.T) {
	for seed := range uint64(4) {
		rng := rand.New(rand.NewPCG(seed, 0))
		table, index, leases := new(Table), NewHolders(), map[string][]api.Port{}
		for range 1500 {
			id := fmt.Sprint(rng.IntN(100))
			if entries, held := leases[id]; held {
				table.Release(&entries[0])
				index.Remove(entries)
				delete(leases, id)
			}
			p := randomBlock(rng, []string{"", fmt.Sprint("10.0.0.", rng.IntN(30))}[min(rng.IntN(3), 1)])
			want, conflicts := FindAmong(maps.All(leases), &p)
			if got, found := index.Find(&p); found != conflicts || found && got != want {
				t.Fatalf("seed %d: for %+v the index found %+v (%t), want %+v (%t)", seed, p, got, found, want, conflicts)
			}
			if table.Claim(&p) == conflicts {
				t.Fatalf("seed %d: the table and the scan disagree on %+v, for which the scan found %+v", seed, p, want)
			}
			if !conflicts {
				leases[id] = []api.Port{p}
				index.Add(id, leases[id])
			}
		}
		for _, entries := range leases {
			table.Release(&entries[0])
		}
		if !table.Equal(new(Table)) {
			t.Errorf("seed %d: something is left of released holdings", seed)
		}
	}
}

func TestAConflictLooksAtFewOfManyAddresses(t *testing.T) {
	const addresses = 20000
	// A search may follow a path down each edge of its span, and one for each power of two.
	limit := 8 * bits.Len(addresses)
	rng := rand.New(rand.NewPCG(1, 0))
	for name, holding := range map[string]func(i int) (first, count int){
		"one port":           func(int) (int, int) { return 80, 1 },
		"rising ports":       func(i int) (int, int) { return 1 + i, 1 },
		"falling ports":      func(i int) (int, int) { return addresses - i, 1 },
		"growing blocks":     func(i int) (int, int) { return 32768 - i, 1 + 2*i },
		"overlapping":        func(i int) (int, int) { return 1 + 2*i, 1000 },
		"blocks of any size": func(int) (int, int) { p := randomBlock(rng, ""); return p.HostPort, p.Count },
	} {
		index := NewHolders()
		for i := range addresses {
			first, count := holding(i)
			index.Add("", []api.Port{static(fmt.Sprintf("%05d", i), first, count)})
		}
		most := 0
		for range 1000 {
			first := 1 + rng.IntN(api.MaxPort)
			wanted := static("", first, min(1+rng.IntN(1<<rng.IntN(17)), api.MaxPort-first+1))
			search := addressSearch{span: SpanOf(&wanted)}
			search.visit(index.addressed[0])
			most = max(most, search.visits)
		}
		if most > limit {
			t.Errorf("%s: a search looked at %d subtrees, want at most %d", name, most, limit)
		}
	}
}
