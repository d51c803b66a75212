package shard

import (
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// beforeJump returns at as it would have been read, had the wall clock jumped
// since. A test may not set the machine's clock, and package time moves a wall
// reading only together with the monotonic one, so this edits its seconds in place.
func beforeJump(t *testing.T, at time.Time, jump time.Duration) time.Time {
	t.Helper()
	if at == at.Round(0) { //nolint:staticcheck // Equal cannot see whether there is a monotonic reading
		t.Fatalf("%v has no monotonic reading", at)
	}
	const secondsShift = 30
	edited := at
	*(*int64)(unsafe.Pointer(&edited)) -= int64(jump/time.Second) << secondsShift
	if at.Round(0).Sub(edited) != jump || at.Sub(edited) != 0 {
		t.Fatalf("time.Time has a new layout: %v became %v", at, edited)
	}
	return edited
}

func TestJumpOfTheWallClockDoesNotCount(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := filepath.Join(t.TempDir(), "shard")
	check(Create(dir, new(raftfsm.FSM), "solo"))
	_, transport := raft.NewInmemTransport("solo")
	s, err := Open(Config{Dir: dir, Transport: transport})
	check(err)
	defer func() { check(s.Close()) }()
	_, err = s.AwaitTerm(t.Context())
	check(err)
	// A far deadline, so that the cap on a gap cannot hide a jump.
	results, err := s.Propose(t.Context(), &raftfsm.Allocate{Node: "n1", ID: "a", TTL: api.Duration(time.Hour)})
	check(err)
	check(results[0].Err())

	s.committing.Lock() // keeps a tick from replacing the stamp
	defer s.committing.Unlock()
	last := *s.lastStamp.Load()
	for _, jump := range []time.Duration{time.Hour, -time.Hour} {
		s.lastStamp.Store(&stamp{last.term, beforeJump(t, last.at, jump)})
		if elapsed := s.elapsed(last.at.Add(time.Second)); elapsed != time.Second {
			t.Errorf("a second with a jump of %v counts for %v", jump, elapsed)
		}
		if wait, _ := s.untilTick(last.at); wait > longestTick {
			t.Errorf("a jump of %v puts off the next tick by %v", jump, wait)
		}
	}
}
