package raftfsm_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
)

var writeGolden = flag.Bool("write-golden", false, "create the golden files that are missing")

// goldenCommands use every kind of command, policy, protocol and field.
func goldenCommands(t testing.TB) []raftfsm.Command {
	t.Helper()
	return []raftfsm.Command{
		raftfsm.SetRanges{Version: 3, Ranges: map[string]api.PortList{
			"default": {{First: 7000, Last: 8000}},
			"voice":   {{First: 21, Last: 30}, {First: 65000, Last: 65535}},
		}, Cooldowns: map[string]time.Duration{"default": time.Minute}},
		allocate(t, "fenced", dynamic),
		&raftfsm.Free{Node: "n1", ID: "fenced", Serial: new(uint64(1)), Busy: true},
		allocate(t, "brief"),
		&raftfsm.Free{Node: "n1", ID: "brief"},
		normalized(t, api.AllocateRequest{Node: "n2", ID: "Match/é", Labels: api.Labels{"game": "chess", "tier": ""}, Ports: []api.Port{
			{Name: "game", Protocol: api.TCPUDP, ContainerPort: 7777},
			{Name: "rtp", PortPolicy: api.Passthrough, Protocol: api.UDP, Range: "voice", Count: 2, Align: 4},
			{Protocol: api.SCTP, HostIP: "2001:db8::1", HostPort: 65535},
			{PortPolicy: api.None, ContainerPort: 9090},
		}}),
		raftfsm.Txn{put("set", "lobby", "{}", 0), put("set", "old", "", 0)},
		raftfsm.Txn{remove("set", "old", 2), {Record: put("set", "lobby", "", 1).Record, OnlyCheck: true}},
		&raftfsm.PutNode{IfVersion: new(uint64(0)), Node: api.Node{
			Name: "n3", Address: "10.0.0.3", Labels: api.Labels{"zone": "a"}, Ready: new(true), ExcludeFromBalancers: true,
			Sets: map[string]bool{"lobby": true}, Capacity: new(9), Reserved: "22,9000",
			Ranges: map[string]string{"default": "9000-9010"}, HeartbeatTTL: api.Duration(time.Minute),
		}},
		raftfsm.Heartbeat{Node: "n3"},
		&raftfsm.Place{Lease: place("n3", "a", pick(0)).Lease, Selector: api.Labels{"zone": "a"}, Set: "lobby", Guard: put("set", "lobby", "", 1).Record},
		raftfsm.Retry{Allocate: withTTL(time.Minute, allocate(t, "waited", dynamic))},
		&raftfsm.Renew{Node: "n1", IDs: []string{"waited", "missing"}},
		completed(report(t, api.SyncRequest{Node: "n4", UpToSerial: 3, MatchLabels: api.Labels{"game": "go"}, Leases: []api.Lease{
			{ID: "found", Ports: []api.Port{pick(7500)}, Labels: api.Labels{"game": "go"}, TTL: api.Duration(time.Hour)},
		}})),
		raftfsm.DeleteNode{Node: "n4", Force: true},
		putNode(t, api.Node{Name: "n5", Ready: new(false), Cordoned: true, Draining: true}),
		raftfsm.Stop{Node: "n3", ID: "placement/a", Serial: 1, Grace: time.Minute},
		raftfsm.Txn{
			{Record: raftfsm.Record{Kind: "server", Name: "soon", Key: "lobby"}, Blind: true, Alarm: new(time.Second)},
			{Record: raftfsm.Record{Kind: "server", Name: "late", Key: "lobby"}, Blind: true, Alarm: new(time.Hour)},
		},
		&raftfsm.Reserve{Holder: "service/voice", Ports: []uint16{30000, 30001}, Guard: put("set", "lobby", "", 1).Record},
		raftfsm.Resume{},
		raftfsm.Tick{},
	}
}

// goldenCommandsOfRules2 add what is new in those rules.
func goldenCommandsOfRules2(t testing.TB) []raftfsm.Command {
	return append(goldenCommands(t),
		withTTL(time.Hour, allocate(t, "waited", dynamic)),
		&raftfsm.Renew{Node: "n1", IDs: []string{"waited", "missing"}, Serials: []uint64{1, 1 << 52}},
		raftfsm.SetRanges{Version: 4, Ranges: map[string]api.PortList{"default": {{First: 7000, Last: 8000}}}},
		raftfsm.GuardedStop{Stop: raftfsm.Stop{Node: "n1", ID: "missing", Serial: 1, Grace: time.Second}, Guard: raftfsm.Record{Kind: "fence", Name: "scheduler", Version: 1}},
		putNode(t, api.Node{Name: "n6", Resources: api.Resources{CPU: "1.5", Memory: "2Gi"}, HeartbeatTTL: api.Duration(time.Minute)}),
		raftfsm.Heartbeat{Node: "n6", Sets: []string{"lobby", "arena"}},
		&raftfsm.Place{Lease: place("n6", "c", pick(0)).Lease, Requests: api.Amounts{MilliCPU: 500, MemoryBytes: 1 << 30}},
		&raftfsm.TakeBack{Lease: place("n6", "d", pick(7100)).Lease, Requests: api.Amounts{MilliCPU: 2000}},
		raftfsm.As(raftfsm.Actor{Name: "relay-7"}, allocate(t, "named", dynamic)),
		raftfsm.Txn{{OnlyCheck: true, Blind: true, Announce: event.Announce(api.ActionCreated, "ops", &api.Range{Name: "voice", Ports: "21-30"})}},
		onlyTeam(t, 1, api.Team{Name: "red", Ranges: []string{"default"}, Names: []string{"c", "red-*"}, PortsPerNode: new(9)}),
		as("red", 0, putNode(t, api.Node{Name: "n7"})),
		as("red", 3, allocate(t, "red-1", dynamic)),
		as("red", 0, &raftfsm.Free{Node: "n1", ID: "red-1", Busy: true}),
		&raftfsm.Reserve{Holder: "service/red-web", Ports: []uint16{8443}, Kept: 1},
		raftfsm.Beside(3, &raftfsm.TakeBack{Lease: place("n6", "red-a", pick(7101)).Lease}),
	)
}

func TestAnEntryIsAppliedByItsOwnRules(t *testing.T) {
	type meaning struct {
		TTL      api.Duration
		Released api.PortState
	}
	for rules, want := range map[raftfsm.Rules]meaning{
		raftfsm.Rules1: {api.Duration(time.Minute), api.PortCooling},
		raftfsm.Rules2: {api.Duration(time.Hour), api.PortFree},
	} {
		var fsm raftfsm.FSM
		fsm.Apply(&raft.Log{Data: raftfsm.NewEntry(rules, wall, goldenElapsed, encode(goldenCommandsOfRules2(t)...))})
		waited := slices.Collect(fsm.View().Leases(api.LeaseFilter{Node: "n1", ID: "waited"}, "", ""))[0]
		same(t, fmt.Sprint("rules ", rules), meaning{waited.TTL, fsm.View().Port("n4", 7500).State}, want)
	}
}

const goldenElapsed = 1500 * time.Millisecond

func underRules1(fsm *raftfsm.FSM, elapsed time.Duration, commands ...raftfsm.Command) {
	fsm.Apply(&raft.Log{Data: raftfsm.NewEntry(raftfsm.Rules1, wall, elapsed, encode(commands...))})
}

// goldenRebuilt adds what only a restored cluster stores, and a virtual node.
func goldenRebuilt(t *testing.T, saved *raftfsm.View) *raftfsm.FSM {
	t.Helper()
	fsm, pending := rebuild(t, everyNode, 1000, saved), place("v1", "b", pick(0))
	pending.Virtual = true
	underRules1(fsm, time.Minute, goldenCommands(t)[0], report(t, api.SyncRequest{Node: "n1", Complete: true}), pending,
		raftfsm.Stop{Node: "v1", ID: "placement/b", Serial: 1001, Grace: time.Minute})
	return fsm
}

func TestGoldenEntryHasEveryKindOfCommand(t *testing.T) {
	for kind := byte(1); raftfsm.CheckEntry(raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, []byte{kind, 0})) == nil; kind++ {
		if !slices.ContainsFunc(goldenCommandsOfRules2(t), func(c raftfsm.Command) bool { return encode(c)[0] == kind }) {
			t.Errorf("it lacks kind %d", kind)
		}
	}
}

func TestStoredRebuiltShardKeepsItsMeaning(t *testing.T) {
	var fsm raftfsm.FSM
	must(t, restore(&fsm, golden(t, "rebuilt.v1")))
	view := fsm.View()
	same(t, "n1 and n2 need a sync", []bool{view.NodeNeedsSync("n1"), view.NodeNeedsSync("n2")}, []bool{false, true})
	bound, _ := view.Owned("n3", "placement/a")
	pending, _ := view.Owned("v1", "placement/b")
	same(t, "restored, and virtual", []bool{bound.Restored, bound.Virtual, pending.Restored, pending.Virtual}, []bool{true, false, false, true})
	same(t, "the pending lease is stopping", pending.Lease.Stopping, true)
	same(t, "n3, which missed its heartbeat, is ready", slices.Collect(view.Nodes("n2"))[0].Status.Ready, false)
}

func golden(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return data
}

// Users have these bytes on disk. If this test fails, keep reading the old
// format, and give the new one a number and golden files of its own.
func TestStoredFormatsAreUnchanged(t *testing.T) {
	var fsm, ofRules2 raftfsm.FSM
	underRules1(&fsm, goldenElapsed, goldenCommands(t)...)
	after(&ofRules2, goldenElapsed, goldenCommandsOfRules2(t)...)
	for name, data := range map[string][]byte{
		"entry.v1":    raftfsm.NewEntry(raftfsm.Rules1, wall, goldenElapsed, encode(goldenCommands(t)...)),
		"entry.v2":    raftfsm.NewEntry(raftfsm.Rules2, wall, goldenElapsed, encode(goldenCommandsOfRules2(t)...)),
		"rebuilt.v1":  save(t, goldenRebuilt(t, fsm.View()).View()),
		"snapshot.v1": save(t, fsm.View()),
		"snapshot.v2": save(t, ofRules2.View()),
	} {
		path := filepath.Join("testdata", name)
		if _, err := os.Stat(path); *writeGolden && errors.Is(err, os.ErrNotExist) {
			must(t, os.WriteFile(path, data, 0o600))
		}
		same(t, name, data, golden(t, name))
	}
}

func TestStoredFormatsKeepTheirMeaning(t *testing.T) {
	var replayed, restored raftfsm.FSM
	replayed.Apply(&raft.Log{Data: golden(t, "entry.v1")})
	must(t, restore(&restored, golden(t, "snapshot.v1")))

	want := newModel()
	for _, command := range goldenCommands(t) {
		switch c := command.(type) {
		case raftfsm.Txn, raftfsm.Stop, *raftfsm.Reserve:
		case raftfsm.Retry:
			want.apply(c.Allocate)
		case *raftfsm.Place:
			want.apply(&c.Lease)
		default:
			want.apply(c)
		}
	}
	next := allocate(t, "next", dynamic) // shows the cursor and the serial
	wantNext := want.apply(next)
	want.now += time.Second
	for _, fsm := range []*raftfsm.FSM{&replayed, &restored} {
		same(t, "the next grant", observe(next, after(fsm, time.Second, next)[0]), wantNext)
		checkReads(t, fsm.View(), want)
		same(t, "records", slices.Collect(fsm.View().Records("set", "")), []raftfsm.Record{put("set", "lobby", "{}", 1).Record})
		same(t, "alarms that rang", slices.Collect(fsm.View().Rung("server")), []string{"soon"})
		same(t, "reservations", fsm.View().Reservations(), map[string][]uint16{"service/voice": {30000, 30001}})
		same(t, "the kind's version", fsm.View().KindVersion("set"), 3)
	}
}

// damage yields data cut to each length, with each bit flipped, and with a byte too many.
func damage(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range data {
			if !yield(data[:i]) {
				return
			}
			for bit := range 8 {
				flipped := slices.Clone(data)
				flipped[i] ^= 1 << bit
				if !yield(flipped) {
					return
				}
			}
		}
		yield(append(slices.Clone(data), 0))
	}
}

func seal(content []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clone(content), crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli)))
}

func unseal(data []byte) []byte { return slices.Clone(data[:len(data)-crc32.Size]) }

func TestDamagedEntryIsRefused(t *testing.T) {
	for entry := range damage(golden(t, "entry.v1")) {
		if err := raftfsm.CheckEntry(entry); err == nil || errors.Is(err, raftfsm.ErrNewerFormat) {
			t.Fatalf("CheckEntry(%x) = %v, want it called damaged", entry, err)
		}
	}
}

func TestApplyPanicsRatherThanSkipAnEntry(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("Apply carried on past a damaged entry")
		}
	}()
	new(raftfsm.FSM).Apply(&raft.Log{Data: unseal(golden(t, "entry.v1"))})
}

func TestDamagedSnapshotIsRefusedAndChangesNothing(t *testing.T) {
	s := threeNodes(t)
	before := save(t, s.View())
	for snapshot := range damage(golden(t, "snapshot.v1")) {
		if restore(&s.FSM, snapshot) == nil {
			t.Fatalf("restored %x", snapshot)
		}
	}
	same(t, "state", save(t, s.View()), before)
}

func TestNewerFormatsAreCalledSo(t *testing.T) {
	entry, snapshot := unseal(golden(t, "entry.v1")), unseal(golden(t, "snapshot.v1"))
	entry[0] = 200
	snapshot[bytes.IndexByte(snapshot, '\n')+1] = 200
	for what, err := range map[string]error{
		"entry":    raftfsm.CheckEntry(seal(entry)),
		"command":  raftfsm.CheckEntry(raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, []byte{200, 0})),
		"snapshot": restore(new(raftfsm.FSM), seal(snapshot)),
	} {
		if !errors.Is(err, raftfsm.ErrNewerFormat) {
			t.Errorf("a newer %s: %v, want ErrNewerFormat", what, err)
		}
	}
}

func TestMalformedCommandIsRefusedAlone(t *testing.T) {
	raw := func(p api.Port) raftfsm.Command { return &raftfsm.Allocate{Node: "n1", ID: "a", Ports: []api.Port{p}} }
	for name, command := range map[string]raftfsm.Command{
		"not normalized":   raw(dynamic),
		"static port 0":    raw(api.Port{PortPolicy: api.Static, Protocol: api.TCP}),
		"block past 65535": raw(api.Port{PortPolicy: api.Static, Protocol: api.TCP, HostPort: 65535, Count: 2}),
		"backward span":    raftfsm.SetRanges{Version: 9, Ranges: map[string]api.PortList{"default": {{First: 2, Last: 1}}}},
	} {
		results := newScene(t).Execute(wall, command, allocate(t, "a", dynamic))
		if !errors.Is(results[0].Err(), api.ErrInvalid) || !results[1].Changed {
			t.Errorf("%s: got %v and then %v; want invalid and then a grant", name, results[0].Err(), results[1].Err())
		}
	}
}

// completed gives a sync Complete beside its MatchLabels. The API refuses that, but stored logs have it.
func completed(sync *raftfsm.Sync) *raftfsm.Sync {
	sync.Complete = true
	return sync
}
