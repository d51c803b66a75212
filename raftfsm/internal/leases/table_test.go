package leases_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
)

func entry(id string, deadline int) leases.Entry {
	return leases.Entry{Lease: packed.Lease(packed.AppendLease(nil, packed.Header{ID: id}, nil)), Deadline: time.Duration(deadline)}
}

// twin is a table beside a sorted slice that should have the same entries.
type twin struct {
	table leases.Table
	model []leases.Entry
}

func (w *twin) search(id string) (int, bool) {
	return slices.BinarySearchFunc(w.model, id, func(e leases.Entry, id string) int { return strings.Compare(e.ID(), id) })
}

func (w *twin) set(e leases.Entry) {
	w.table.Set(e)
	if i, found := w.search(e.ID()); found {
		w.model[i] = e
	} else {
		w.model = slices.Insert(w.model, i, e)
	}
}

func (w *twin) delete(id string) {
	w.table.Delete(id)
	if i, found := w.search(id); found {
		w.model = slices.Delete(w.model, i, i+1)
	}
}

func (w *twin) setDeadline(id string, deadline time.Duration) {
	w.table.SetDeadline(id, func(packed.Lease) time.Duration { return deadline })
	if i, found := w.search(id); found && deadline != 0 {
		w.model[i].Deadline = deadline
	}
}

// check compares the two, also from an id on.
func (w *twin) check(t *testing.T, id string) {
	t.Helper()
	i, found := w.search(id)
	if w.table.Len() != len(w.model) || !slices.Equal(slices.Collect(w.table.All()), w.model) || !slices.Equal(slices.Collect(w.table.From(id)), w.model[i:]) {
		t.Fatalf("the table's %d entries differ from the model's %d, in all or from %q on", w.table.Len(), len(w.model), id)
	}
	if got, ok := w.table.Get(id); ok != found || found && got != w.model[i] {
		t.Fatalf("Get(%q) = %v, %t", id, got, ok)
	}

	var first leases.Entry
	if ending := slices.DeleteFunc(slices.Clone(w.model), func(e leases.Entry) bool { return e.Deadline == 0 }); len(ending) > 0 {
		first = slices.MinFunc(ending, func(a, b leases.Entry) int { return cmp.Compare(a.Deadline, b.Deadline) })
	}
	if w.table.Soonest() != first.Deadline || first.Deadline != 0 && w.table.FirstToEnd() != first {
		t.Fatalf("the soonest deadline is %d, want %d of %q", w.table.Soonest(), first.Deadline, first.ID())
	}
}

// The table grows to some size and is emptied again, twice. Copies are taken on the way, and either side is then changed.
func TestTableAgreesWithASortedSlice(t *testing.T) {
	for seed, size := range []int{3, 130, 300, 3000} {
		t.Run(fmt.Sprint("size=", size), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			// Ids that differ early and late, by a zero byte, and by length alone.
			anyID := func() string {
				family := []string{"", "a", "a long prefix that ties, "}[random.IntN(3)]
				return family + fmt.Sprint(random.IntN(size)) + "\x00"[:random.IntN(2)]
			}
			anyDeadline := func() int { return random.IntN(size) * random.IntN(2) }
			w, others := new(twin), []*twin{}
			step := func() {
				w.setDeadline(anyID(), time.Duration(anyDeadline()))
				w.delete(anyID())
				if random.IntN(size/30+1) == 0 {
					w.check(t, anyID())
				}
				switch random.IntN(size + 3) {
				case 0, 1:
					others = append(others, &twin{w.table.Copy(), slices.Clone(w.model)})
				case 2, 3:
					others, w = append(others, w), &twin{w.table.Copy(), slices.Clone(w.model)}
				case 4:
					w.table = leases.Of(w.model)
				}
			}
			for range 2 {
				for len(w.model) < size {
					step()
					w.set(entry(anyID(), anyDeadline()))
				}
				for ; len(w.model) > 0; step() {
					if w.table.Soonest() != 0 {
						w.delete(w.table.FirstToEnd().ID())
					} else {
						w.delete(w.model[len(w.model)/2].ID())
					}
				}
			}
			for _, other := range append(others, w) {
				other.check(t, anyID())
			}
		})
	}
}
