package raftfsm_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

var watched = map[string]raftfsm.Topic{
	"leases": raftfsm.LeasesTopic(""), "leases/n1": raftfsm.LeasesTopic("n1"), "leases/n2": raftfsm.LeasesTopic("n2"),
	"nodes": raftfsm.NodesTopic(""), "nodes/n1": raftfsm.NodesTopic("n1"), "nodes/n2": raftfsm.NodesTopic("n2"),
	"room": raftfsm.RoomTopic(""), "room/n1": raftfsm.RoomTopic("n1"), "room/n2": raftfsm.RoomTopic("n2"),
	"sets": raftfsm.RecordsTopic("set", ""), "sets/a": raftfsm.RecordsTopic("set", "a"), "sets/b": raftfsm.RecordsTopic("set", "b"),
	"miss/b": raftfsm.MissTopic("n1", "b"), "deadline": raftfsm.DeadlineTopic(),
}

func TestNotifyWakesOnlyTheTopicsThatChanged(t *testing.T) {
	n1 := putNode(t, api.Node{Name: "n1", HeartbeatTTL: api.Duration(time.Minute)})
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n2"}))
	wakes := map[string]chan struct{}{}
	for name, topic := range watched {
		wakes[name] = make(chan struct{}, 1)
		defer s.Advisor().Notify(topic, wakes[name])()
	}

	for _, step := range []struct {
		what    string
		elapsed time.Duration
		command raftfsm.Command
		want    string
	}{
		{"a new node", 0, n1, "[deadline nodes nodes/n1 room room/n1]"},
		{"the same spec", 0, n1, "[]"},
		{"a grant with a nearer deadline", 0, withTTL(10*time.Second, allocate(t, "a", dynamic)), "[deadline leases leases/n1 nodes nodes/n1]"},
		{"a tick", time.Second, raftfsm.Tick{}, "[]"},
		{"a renewal", time.Second, &raftfsm.Renew{Node: "n1", IDs: []string{"a"}}, "[]"},
		{"a repeat", time.Second, allocate(t, "a", dynamic), "[]"},
		{"a sync that keeps", time.Second, report(t, api.SyncRequest{Node: "n1", Leases: []api.Lease{{ID: "a", Ports: []api.Port{pick(10)}}}}), "[]"},
		{"a heartbeat", time.Second, raftfsm.Heartbeat{Node: "n1"}, "[]"},
		{"a refusal", 0, allocate(t, "b", api.Port{HostPort: 10}), "[]"},
		{"a free that misses", 0, &raftfsm.Free{Node: "n1", ID: "b"}, "[miss/b]"},
		{"one of another id", 0, &raftfsm.Free{Node: "n1", ID: "c"}, "[]"},
		{"one with a serial", 0, &raftfsm.Free{Node: "n1", ID: "b", Serial: new(uint64(1))}, "[]"},
		{"an expiry", 10 * time.Second, raftfsm.Tick{}, "[leases leases/n1 nodes nodes/n1 room room/n1]"},
		{"a missed heartbeat", time.Minute, raftfsm.Tick{}, "[nodes nodes/n1]"},
		{"the next heartbeat", 0, raftfsm.Heartbeat{Node: "n1"}, "[deadline nodes nodes/n1 room room/n1]"},
		{"a record", 0, raftfsm.Txn{put("set", "a", "", 0)}, "[sets sets/a]"},
		{"new ranges", 0, raftfsm.SetRanges{Version: 9}, "[nodes nodes/n1 nodes/n2 room room/n1 room/n2]"},
	} {
		before := s.View()
		after(&s.FSM, step.elapsed, step.command)
		var woken []string
		for _, name := range slices.Sorted(maps.Keys(watched)) {
			topic, wasWoken := watched[name], len(wakes[name]) > 0
			if wasWoken {
				<-wakes[name]
				woken = append(woken, name)
			}
			if slices.Contains([]string{"leases", "nodes", "records"}, topic.Of) {
				same(t, step.what+" moves the version of "+name, s.Advisor().Version(topic) != before.Version(topic), wasWoken)
			}
		}
		same(t, "woken by "+step.what, fmt.Sprint(woken), step.want)
	}
}

func TestNotifyLastsThroughARestoreAndUntilItIsStopped(t *testing.T) {
	s, kept, stopped := newScene(t), make(chan struct{}, 1), make(chan struct{}, 1)
	defer s.Advisor().Notify(raftfsm.LeasesTopic("n1"), kept)()
	s.Advisor().Notify(raftfsm.LeasesTopic("n1"), stopped)()

	must(t, restore(&s.FSM, save(t, s.View())))
	same(t, "wakes after a restore", []int{len(kept), len(stopped)}, []int{1, 0})
	<-kept
	s.Execute(wall, allocate(t, "a"), allocate(t, "b")) // the second finds the channel full
	same(t, "wakes after grants", []int{len(kept), len(stopped)}, []int{1, 0})
}

func TestRetryIsFencedByAFreeThatMissed(t *testing.T) {
	for name, test := range map[string]struct {
		between raftfsm.Command
		granted bool
	}{
		"nothing":                {raftfsm.Tick{}, true},
		"a free of its id":       {&raftfsm.Free{Node: "n1", ID: "waiter"}, false},
		"a free with a serial":   {&raftfsm.Free{Node: "n1", ID: "waiter", Serial: new(uint64(1))}, true},
		"a free that hits":       {&raftfsm.Free{Node: "n1", ID: "ab"}, true},
		"a miss on another node": {&raftfsm.Free{Node: "n2", ID: "waiter"}, true},
	} {
		s, misses := threeNodes(t), raftfsm.MissTopic("n1", "waiter")
		s.run(&raftfsm.Free{Node: "n1", ID: "waiter"})
		retry := raftfsm.Retry{Allocate: allocate(t, "waiter", dynamic), Misses: s.Advisor().Version(misses)}
		s.run(test.between)
		result := restarted(t, &s.FSM).Execute(wall, retry)[0]
		must(t, result.Err())
		same(t, "granted after "+name, result.HasLease(), test.granted)

		retry.Misses = s.Advisor().Version(misses)
		same(t, "granted after a second look", s.run(retry).Changed, true)
	}
}
