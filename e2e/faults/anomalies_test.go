package faults

import (
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/portd/portd/api"
)

// A checker that accepted everything would pass TestFaults too.
func TestCheckerTellsAnomaliesFromDoubt(t *testing.T) {
	type exchange struct {
		request request
		answer  answer
	}
	var (
		askA, askB = allocate{id: 0, origin: 1}, allocate{id: 1, origin: 2}
		a          = lease{id: 0, port: firstPort, serial: 5, origin: 1}
		b          = lease{id: 1, port: firstPort + 1, serial: 9, origin: 2}
		bWaitsForA = allocate{id: 1, port: firstPort, origin: 2, wait: shortWait}
		askAAgain  = allocate{id: 0, origin: 3}
		aAgain     = lease{id: 0, port: firstPort + 1, serial: 9, origin: 3}
	)
	const legal, illegal = porcupine.Ok, porcupine.Illegal
	for _, c := range []struct {
		name      string
		want      porcupine.CheckResult
		exchanges []exchange
	}{
		{"two grants", legal, []exchange{{askA, a}, {askB, b}, {list{}, leases{a, b}}}},
		{"a repeated allocate", legal, []exchange{{askA, a}, {askAAgain, a}}},
		{"an unknown write that never lands", legal, []exchange{{askA, unknown{}}, {list{}, leases{}}}},
		{"an unknown write that lands late", legal, []exchange{{askA, unknown{}}, {list{}, leases{}}, {list{}, leases{a}}}},
		{"an unknown grant whose serial nobody sees", legal, []exchange{{askA, unknown{}}, {free{id: 0}, freed(true)}, {askB, b}}},
		{"a wait that is called off", legal, []exchange{{askA, a}, {bWaitsForA, calledOff}}},

		{"a wait for a free port", illegal, []exchange{{bWaitsForA, calledOff}}},
		{"a wait that is called off and lands", illegal, []exchange{
			{askA, a}, {bWaitsForA, calledOff}, {free{id: 0}, freed(true)}, {lookup{firstPort}, heldBy("l1")},
		}},
		{"a lost grant", illegal, []exchange{{askA, a}, {list{}, leases{}}}},
		{"a stale lookup", illegal, []exchange{{askA, a}, {lookup{firstPort}, heldBy("")}}},
		{"a port granted twice", illegal, []exchange{{askA, a}, {askB, lease{id: 1, port: a.port, serial: 9, origin: 2}}}},
		{"a serial that repeats", illegal, []exchange{{askA, a}, {askB, lease{id: 1, port: b.port, serial: a.serial, origin: 2}}}},
		{"an unknown grant whose serial falls", illegal, []exchange{
			{askA, a}, {askB, unknown{}}, {list{}, leases{a, {id: 1, port: b.port, serial: 4, origin: 2}}},
		}},
		{"a conflict with nobody", illegal, []exchange{{allocate{port: firstPort}, refusal{api.ErrPortConflict, "l1"}}}},
		{"a free that ignores its serial", illegal, []exchange{{askA, a}, {free{id: 0, serial: 4}, freed(true)}}},
		{"a refused write that lands", illegal, []exchange{{askA, nil}, {list{}, leases{a}}}},
		{"an unknown write that is undone", illegal, []exchange{{askA, unknown{}}, {list{}, leases{a}}, {list{}, leases{}}}},
		{"an unknown free that lands twice", illegal, []exchange{
			{askA, a}, {free{id: 0}, unknown{}}, {askAAgain, aAgain}, {list{}, leases{}},
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var ofNode []operation
			for i, e := range c.exchanges {
				at := time.Duration(i) * time.Second
				ofNode = append(ofNode, operation{span: span{at, at + time.Millisecond}, request: e.request, answer: e.answer})
			}
			if got := judge(ofNode); got != c.want {
				t.Errorf("the verdict is %s, want %s", got, c.want)
			}
		})
	}
}
