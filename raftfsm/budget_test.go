package raftfsm_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

func TestGrantAllocatesOnlyItsLease(t *testing.T) {
	const (
		grants   = 100
		perEntry = 4 // the commands, their reader, the results, and the interface that holds them
	)
	s := newScene(t)
	s.ask("resident", "10/TCP", dynamic) // an emptied tree would drop its page
	var commands []raftfsm.Command
	for i := range grants {
		id := fmt.Sprint("match-", i)
		commands = append(commands, allocate(t, id, dynamic), &raftfsm.Free{Node: "n1", ID: id})
	}
	entry := &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, encode(commands...))}

	allocations := testing.AllocsPerRun(20, func() {
		for _, result := range s.Apply(entry).([]raftfsm.Result) {
			if !result.Changed {
				t.Fatalf("a command did nothing: %v", result.Err())
			}
		}
	})
	if allocations > grants+perEntry {
		t.Errorf("%d grants and frees made %v allocations, want at most %d", grants, allocations, grants+perEntry)
	}
}

func TestThePartsOfANodeStayInTheirSizeClasses(t *testing.T) {
	for i, class := range []uintptr{192, 128, 288} {
		if size := raftfsm.NodeSizes()[i]; size > class {
			t.Errorf("part %d of a node has %d bytes, want at most %d", i, size, class)
		}
	}
}
