package faults

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/portd/portd/internal/portdtest"
)

// theEnd is a last operation after all answers, and the state from then on.
type theEnd struct{}

func (theEnd) String() string { return "the end" }

var model = porcupine.Model{
	Init:                      func() any { return node{} },
	Step:                      step,
	DescribeOperationMetadata: func(metadata any) string { return fmt.Sprint(metadata) },
}

// step lets a write with an unknown outcome either change the node, or wait
// until after the end. To let it also do nothing at each place in between would
// allow no more histories, and multiply the search.
func step(state, input, output any) (legal bool, next any) {
	if state == (theEnd{}) || input == (theEnd{}) {
		return true, theEnd{}
	}
	next, want := input.(request).apply(state.(node))
	if output == (unknown{}) {
		return want != nil && next != state, next
	}
	if output == calledOff {
		return waitOf(input.(request)) > 0 && worthWaiting(want), next
	}
	return output == want, next
}

// checkLinearizable checks node by node, and stops at the first that fails.
func checkLinearizable(t *testing.T, h *history) {
	t.Helper()
	byNode := byNode(h.operations)
	if len(byNode) == 0 {
		return
	}
	began := time.Now()
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		switch judge(byNode[name]) {
		case porcupine.Illegal:
			t.Errorf("the history of node %s is not linearizable; see %s", name, visualize(t, byNode[name], h.episodes))
			return
		case porcupine.Unknown:
			t.Errorf("the checker gave up on node %s; see %s", name, visualize(t, byNode[name], h.episodes))
			return
		}
	}
	t.Logf("the histories of %d nodes are linearizable; checking took %v", len(byNode), time.Since(began).Round(time.Millisecond))
}

func judge(ofNode []operation) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(model, prepare(ofNode), portdtest.Patience)
}

// prepare puts one node's operations in the checker's terms. A write that was
// certainly not applied is left out, so nothing can explain a trace of it. One
// with an unknown outcome stays open until after the end.
func prepare(ofNode []operation) (prepared []porcupine.Operation) {
	serials := map[origin]uint64{}
	var end time.Duration
	for _, o := range ofNode {
		end = max(end, o.to+1)
		for _, l := range leasesIn(o.answer) {
			serials[l.origin] = l.serial
		}
	}

	rows := map[int]int{} // of the visualization, by client
	var lastRow int
	for _, o := range ofNode {
		if o.answer == nil {
			continue
		}
		if a, ok := o.request.(allocate); ok {
			a.serial = serials[a.origin]
			o.request = a
		}
		row, ok := rows[o.client]
		if !ok {
			row, rows[o.client] = lastRow, lastRow
			lastRow++
		}
		if o.answer == (unknown{}) {
			o.to = end + 1
			delete(rows, o.client) // this row is taken for good
		}
		prepared = append(prepared, porcupine.Operation{
			ClientId: row, Input: o.request, Output: o.answer, Call: int64(o.from), Return: int64(o.to), Metadata: o,
		})
	}
	return append(prepared, porcupine.Operation{ClientId: lastRow, Input: theEnd{}, Output: theEnd{}, Call: int64(end), Return: int64(end)})
}

// visualize returns the path of a page that shows how far a node's history can be
// explained, beside the faults and the refused writes. It outlives the test.
func visualize(t *testing.T, ofNode []operation, episodes []episode) string {
	t.Helper()
	_, info := porcupine.CheckOperationsVerbose(model, prepare(ofNode), portdtest.Patience)
	var notes []porcupine.Annotation
	for _, e := range episodes {
		notes = append(notes, porcupine.Annotation{Tag: "faults", Start: int64(e.from), End: int64(e.to), Description: e.String()})
	}
	for _, o := range ofNode {
		if o.answer == nil && !errors.Is(o.err, errNotSent) {
			notes = append(notes, porcupine.Annotation{
				Tag: fmt.Sprintf("failed, client %d", o.client), Start: int64(o.from), End: int64(o.to),
				Description: o.request.String(), Details: o.String(),
			})
		}
	}
	info.AddAnnotations(notes)

	page, err := os.CreateTemp("", "portd-faults-*.html") //nolint:usetesting // t.TempDir would be removed before anyone could look
	if err == nil {
		err = errors.Join(porcupine.Visualize(model, info, page), page.Close())
	}
	if err != nil {
		return fmt.Sprintf("no page (%v)", err)
	}
	return page.Name()
}
