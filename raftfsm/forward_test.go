package raftfsm_test

import (
	"errors"
	"testing"

	"github.com/portd/portd/raftfsm"
)

func TestForwardingChangesNeitherCommandsNorResults(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, w *workload) {
		commands := append(w.commands(300), raftfsm.Resume{})
		var direct, leader raftfsm.FSM
		want := direct.Execute(wall, commands...)

		forwarded, err := raftfsm.ParseCommands(encode(commands...))
		must(t, err)
		got, err := raftfsm.ParseResults(raftfsm.AppendResults(nil, leader.Execute(wall, forwarded...)))
		must(t, err)

		same(t, "the state", string(save(t, leader.View())), string(save(t, direct.View())))
		same(t, "the number of results", len(got), len(want))
		for i, command := range commands {
			same(t, "changed", got[i].Changed, want[i].Changed)
			same(t, "the version", got[i].Version, want[i].Version)
			same(t, "the refusal", got[i].Err(), want[i].Err())
			same(t, "the answer", observe(command, got[i]), observe(command, want[i]))
		}
	})
}

func TestForwardedCommandOfANewerVersionIsCalledSo(t *testing.T) {
	if _, err := raftfsm.ParseCommands([]byte{200, 0}); !errors.Is(err, raftfsm.ErrNewerFormat) {
		t.Errorf("got %v, want %v", err, raftfsm.ErrNewerFormat)
	}
}

// A command that passed here and failed in the log would stop every replica for good.
func FuzzParseCommands(f *testing.F) {
	whole := encode(goldenCommands(f)...)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		commands, err := raftfsm.ParseCommands(data)
		same(t, "whether it is accepted", err == nil, raftfsm.CheckEntry(raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, data)) == nil)
		if err == nil {
			must(t, raftfsm.CheckEntry(raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, encode(commands...))))
		}
	})
}

func FuzzParseResults(f *testing.F) {
	whole := raftfsm.AppendResults(nil, new(raftfsm.FSM).Execute(wall, newWorkload(1).commands(12)...))
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		results, err := raftfsm.ParseResults(data)
		if err != nil {
			return
		}
		encoded := raftfsm.AppendResults(nil, results)
		again, err := raftfsm.ParseResults(encoded)
		must(t, err)
		same(t, "the results after a second trip", raftfsm.AppendResults(nil, again), encoded)
	})
}
