package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm/event"
)

// Readers store cursors, so this text must be read for ever.
const storedCursor = "Ae7GBYk5HYBEAAEBAwEFUYg"

func TestCursorsAreReadBackAndTypingErrorsAreNot(t *testing.T) {
	c := cursor{places: []place{oldest, placeAfter(0), placeAfter(1 << 50)}, behind: true}
	text := c.text("here")
	read := portdtest.Must(parseCursor(text, "here", 3))(t)
	portdtest.Equal(t, "the places", read.places, c.places)
	portdtest.Equal(t, "behind", read.behind, true)

	portdtest.Fails(t, portdtest.ErrorOf(parseCursor(text, "elsewhere", 5)), api.ErrExpired, "another cluster")
	portdtest.Fails(t, portdtest.ErrorOf(parseCursor(storedCursor, "elsewhere", 5)), api.ErrExpired, "another cluster")
	for i := range text {
		for _, wrong := range []string{text[:i], text[:i] + "_" + text[i+1:], text[:i] + text[i+1:]} {
			if wrong != text {
				portdtest.Fails(t, portdtest.ErrorOf(parseCursor(wrong, "here", 3)), api.ErrInvalid)
			}
		}
	}
}

// Each group has events with the even numbers that match, and answers with parts of any length.
func TestMergedPagesHaveEachEventOnceAndInOrder(t *testing.T) {
	const groups, last = 3, 60
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		places, got := slices.Repeat([]place{placeAfter(0)}, groups), make([][]byte, groups)
		for more := true; more; {
			parts := make([]groupEvents, groups)
			for group := range parts {
				after := places[group].number()
				part := groupEvents{After: after, Reached: min(after+random.Uint64N(20), last)}
				for number := after/2*2 + 2; number <= part.Reached; number += 2 {
					part.add(number, event.Raw([]byte{byte(random.IntN(100)), byte(group), byte(number)})) // its time, and who it is
				}
				part.More = part.Reached < last
				parts[group] = part
			}
			var taken []event.Raw
			limit := 1 + random.IntN(12)
			taken, places, more = merge(parts, limit)
			portdtest.Equal(t, "the page is within its limit", len(taken) <= limit, true)
			for _, raw := range taken {
				got[raw[1]] = append(got[raw[1]], raw[2])
			}
		}
		var want []byte
		for number := byte(2); number <= last; number += 2 {
			want = append(want, number)
		}
		portdtest.Equal(t, fmt.Sprint("seed ", seed), got, [][]byte{want, want, want})
	}
}

func TestPagesOfHoldingsComeInOrderWhateverOrderTheyAreFoundIn(t *testing.T) {
	var got []uint64
	for window, more := (cluster.Window{Size: 7}), true; more; {
		found := firstHoldings{window: window}
		for _, serial := range rand.New(rand.NewPCG(1, 0)).Perm(100) {
			lease := api.Lease{Node: "n1", Serial: uint64(serial)}
			found.add(lease.Node, lease.Serial, func() api.Holding { return api.Holding{Lease: lease} })
		}
		part := found.part()
		for _, h := range part.Items {
			got, window.After = append(got, h.Serial), keyOf(h.Node, h.Serial)
		}
		more = part.More
	}
	portdtest.Equal(t, "how many, and whether in order", []any{len(got), slices.IsSorted(got), got[len(got)-1]}, []any{100, true, uint64(99)})
}

func TestTheNewestEventsHaveNoHoles(t *testing.T) {
	var whole, cut groupEvents
	for at := range byte(9) {
		whole.add(uint64(at), event.Raw([]byte{at}))
	}
	cut.add(1, "\x07")
	cut.More = true
	portdtest.Equal(t, "the newest 5", mergeNewest([]groupEvents{whole, cut}, 5), []event.Raw{"\x07", "\x07", "\x08"})
	portdtest.Equal(t, "the newest 2", mergeNewest([]groupEvents{whole}, 2), []event.Raw{"\x07", "\x08"})
}
