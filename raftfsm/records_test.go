package raftfsm_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestTxnIsConditionalAndAtomic(t *testing.T) {
	steps := []struct {
		what string
		txn  raftfsm.Txn
		// version is that of the last write, or 0 if a condition fails.
		version uint64
		a, b    string
	}{
		{"create", raftfsm.Txn{put("set", "a", "a1", 0)}, 1, "a1", ""},
		{"create again", raftfsm.Txn{put("set", "a", "x", 0)}, 0, "a1", ""},
		{"one stale condition of two", raftfsm.Txn{put("set", "b", "x", 0), put("set", "a", "x", 2)}, 0, "a1", ""},
		{"two writes", raftfsm.Txn{put("set", "b", "b1", 0), put("set", "a", "a2", 1)}, 3, "a2", "b1"},
		{"a stale delete", raftfsm.Txn{remove("set", "a", 1)}, 0, "a2", "b1"},
		{"delete", raftfsm.Txn{remove("set", "a", 3)}, 4, "", "b1"},
		{"create anew", raftfsm.Txn{put("set", "a", "a3", 0)}, 5, "a3", "b1"},
		{"a version from its former life", raftfsm.Txn{put("set", "a", "x", 1)}, 0, "a3", "b1"},
	}
	var fsm raftfsm.FSM
	for _, step := range steps {
		result := fsm.Execute(wall, step.txn)[0]
		must(t, result.Err())
		view := fsm.View()
		same(t, step.what,
			[]any{result.Changed, result.Version, view.Record("set", "a").Value, view.Record("set", "b").Value},
			[]any{step.version != 0, step.version, step.a, step.b})
	}
	same(t, "the kind's version", fsm.View().KindVersion("set"), 5)
	same(t, "another kind's version", fsm.View().KindVersion("service"), 0)
	same(t, "a missing record", fsm.View().Record("set", "c"), raftfsm.Record{Kind: "set", Name: "c"})
}

func TestRecordsListsOneKindInOrder(t *testing.T) {
	var fsm raftfsm.FSM
	fsm.Execute(wall, raftfsm.Txn{
		put("set", "b", "", 0), put("set", "ab", "", 0), put("set", "a", "", 0), put("se", "ta", "", 0), put("sets", "a", "", 0),
	})
	for after, want := range map[string][]string{"": {"a", "ab", "b"}, "a": {"ab", "b"}, "aa": {"ab", "b"}, "b": nil} {
		var got []string
		for record := range fsm.View().Records("set", after) {
			got = append(got, record.Name)
		}
		same(t, "the records after "+after, got, want)
	}
}

func TestKindCannotReachIntoAnother(t *testing.T) {
	var fsm raftfsm.FSM
	result := fsm.Execute(wall, raftfsm.Txn{put("set", "a", "", 0), put("set\x00a", "b", "", 0)})[0]
	if !errors.Is(result.Err(), api.ErrInvalid) {
		t.Errorf("got %v, want invalid", result.Err())
	}
	same(t, "records", slices.Collect(fsm.View().Records("set", "")), nil)
}
