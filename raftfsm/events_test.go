package raftfsm_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
)

// follower keeps the events of a state machine.
type follower struct {
	t      *testing.T
	at     event.Position
	events []api.ChangeEvent
}

func (f *follower) follow(fsm *raftfsm.FSM) *raftfsm.FSM {
	fsm.Observe(raftfsm.Observer{Events: func(batch event.Batch) {
		same(f.t, "the events before a batch", batch.Before.Count, f.at.Count)
		for raw := range event.Run(batch.Data).All() {
			var e event.Event
			e.Read(raw)
			shown, err := e.Show()
			must(f.t, err)
			f.events = append(f.events, shown)
		}
		f.at = batch.After
		same(f.t, "the events after a batch", f.at.Count, uint64(len(f.events)))
	}})
	return fsm
}

// rebuilt is what a reader of the events knows: the serial of each lease, and whether each node is ready.
type rebuilt struct {
	Leases map[string]uint64
	Nodes  map[string]bool
}

func (r rebuilt) take(t *testing.T, e api.ChangeEvent) {
	switch object := e.Object.(type) {
	case *api.Lease:
		key := object.Node + " " + object.ID
		_, nodeExists := r.Nodes[object.Node]
		same(t, key+" is on a node that was created", nodeExists, true)
		same(t, fmt.Sprint(key, " was held before it was ", e.Action), r.Leases[key] != 0, e.Action == api.ActionEnded)
		if r.Leases[key] = object.Serial; e.Action == api.ActionEnded {
			delete(r.Leases, key)
		}
	case *api.Node:
		_, existed := r.Nodes[object.Name]
		same(t, fmt.Sprint(object.Name, " existed before it was ", e.Action), existed, e.Action != api.ActionCreated)
		if r.Nodes[object.Name] = object.Status.Ready; e.Action == api.ActionRemoved {
			delete(r.Nodes, object.Name)
		}
	}
}

func TestEventsRebuildTheLeasesAndNodesWhereverRestoresFall(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		f, got := &follower{t: t}, rebuilt{map[string]uint64{}, map[string]bool{}}
		fsm, unobserved := f.follow(new(raftfsm.FSM)), new(raftfsm.FSM)
		for step := range 300 {
			if step%50 == 49 {
				fsm = f.follow(restarted(t, fsm))
			}
			e, before := w.entry(), len(f.events)
			e.applyTo(fsm)
			e.applyTo(unobserved)
			for _, e := range f.events[before:] {
				got.take(t, e)
			}

			want := rebuilt{map[string]uint64{}, map[string]bool{}}
			for _, lease := range allLeases(fsm.View()) {
				if node, _ := fsm.View().Node(lease.Node); !node.Node.Status.Virtual {
					want.Leases[lease.Node+" "+lease.ID] = lease.Serial
				}
			}
			for node := range fsm.View().Nodes("") {
				if !node.Status.Virtual {
					want.Nodes[node.Name] = node.Status.Ready
				}
			}
			if !maps.Equal(got.Leases, want.Leases) || !maps.Equal(got.Nodes, want.Nodes) {
				same(t, fmt.Sprint("step ", step), got, want)
			}
		}
		same(t, "the position of a replica that keeps no history", unobserved.View().Events(), f.at)
	})
}

func TestAnEndedLeaseSaysWhyAndByWhom(t *testing.T) {
	f := &follower{t: t}
	fsm := f.follow(new(raftfsm.FSM))
	as := func(name string, command raftfsm.Command) raftfsm.Command {
		return raftfsm.As(raftfsm.Actor{Name: name}, command)
	}
	virtual := place("v1", "pending")
	virtual.Virtual = true
	after(fsm, 0, putNode(t, api.Node{Name: "n1"}), as("first", allocate(t, "freed")), allocate(t, "synced"), withTTL(time.Second, allocate(t, "expired")),
		place("n1", "now"), place("n1", "later"), allocate(t, "forced"), virtual)
	after(fsm, 0, as("second", &raftfsm.Free{Node: "n1", ID: "freed"}), as("third", report(t, api.SyncRequest{Node: "n1", UpToSerial: 2})),
		raftfsm.Stop{Node: "n1", ID: "placement/now", Serial: 4}, raftfsm.Stop{Node: "n1", ID: "placement/later", Serial: 5, Grace: 2 * time.Second},
		raftfsm.Stop{Node: "v1", ID: "placement/pending", Serial: 7})
	after(fsm, 2*time.Second, as("bystander", &raftfsm.Renew{Node: "n1", IDs: []string{"forced"}}))
	after(fsm, 0, as("fourth", raftfsm.DeleteNode{Node: "n1", Force: true}))

	var ended []string
	for _, e := range f.events {
		if lease, isLease := e.Object.(*api.Lease); isLease && e.Action == api.ActionEnded {
			ended = append(ended, fmt.Sprintf("%s:%s:%s", lease.ID, e.Reason, e.By))
		}
	}
	same(t, "the ended leases", ended, []string{
		"freed:freed:second", "synced:synced:third", "placement/now:released:", "expired:expired:", "placement/later:released:", "forced:forced:fourth",
	})
	same(t, "who was granted the first", f.events[1].By, "first")
}

func TestTheHistoryBeginsWithRules2AndOutlastsThem(t *testing.T) {
	f := &follower{t: t}
	fsm := f.follow(new(raftfsm.FSM))
	for i, rules := range []raftfsm.Rules{raftfsm.Rules1, raftfsm.Rules2, raftfsm.Rules1} {
		fsm.Apply(&raft.Log{Data: raftfsm.NewEntry(rules, wall, 0, encode(allocate(t, fmt.Sprint("id-", i))))})
	}
	var ids []string
	for _, e := range f.events {
		ids = append(ids, e.Object.(*api.Lease).ID)
	}
	same(t, "the grants", ids, []string{"id-1", "id-2"})
}

func TestAWriteIsAnnouncedOnlyIfItIsMade(t *testing.T) {
	f := &follower{t: t}
	fsm := f.follow(new(raftfsm.FSM))
	server, voice := &api.Server{Name: "lobby-a", Set: "lobby", Ports: []api.Port{}}, &api.Range{Name: "voice", Ports: "1-9"}
	stored, refused := put("server", "lobby/a", `{"name":"lobby-a","set":"lobby","ports":[],"internal":1}`, 0), put("range", "voice", "", 7)
	stored.Announce = event.AnnounceStored(api.ActionCreated, "ops", server) + event.Announce(api.ActionChanged, "", voice)
	refused.Announce = event.Announce(api.ActionRemoved, "", voice)
	after(fsm, 0, raftfsm.Txn{refused}, raftfsm.Txn{stored})

	voice.Version = "1"
	same(t, "the events", slices.Clip(f.events), []api.ChangeEvent{
		{Time: wall.UTC(), Kind: api.KindServer, Action: api.ActionCreated, By: "ops", Object: server},
		{Time: wall.UTC(), Kind: api.KindRange, Action: api.ActionChanged, Object: voice},
	})
}

func TestARenewalIsUrgentWhoeverSendsIt(t *testing.T) {
	for command, urgent := range map[raftfsm.Command]bool{&raftfsm.Renew{Node: "n1"}: true, allocate(t, "a"): false} {
		named := raftfsm.As(raftfsm.Actor{Name: "relay-7"}, command)
		same(t, fmt.Sprintf("%T, named and forwarded", command), []bool{raftfsm.IsUrgent(named), raftfsm.IsUrgent(raftfsm.Encode(named))}, []bool{urgent, urgent})
	}
}
