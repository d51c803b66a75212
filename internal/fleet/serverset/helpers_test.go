package serverset

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

var epoch = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)

// rig is a controller of one set, whose batches go straight to a state machine.
type rig struct {
	*controller
	t   *testing.T
	set *setState
	log raftfsm.FSM
	// added counts the servers that add has made.
	added   int
	serials uint64
}

// newController starts a controller from the rig's log.
func (r *rig) newController() {
	all := &controllers{endings: newEndingCounter(), supports: func(int) bool { return true }}
	r.controller = &controller{shardController: &shardController{controllers: all}, state: r.log.View, fence: raftfsm.Write{Record: fenceRecord, OnlyCheck: true}}
	r.load(r.log.View())
}

// parse returns a request, given as JSON, in its normal form.
func parse[R any, P interface {
	*R
	Normalize() error
}](t *testing.T, body string) P {
	t.Helper()
	request := P(new(R))
	portdtest.NoError(t, json.Unmarshal([]byte(body), request))
	portdtest.NoError(t, request.Normalize())
	return request
}

// newRig takes the fields of the set lobby, as JSON without the braces.
func newRig(t *testing.T, fields string) *rig {
	t.Helper()
	set := parse[api.Set](t, `{"name":"lobby","replicas":0,"template":{},`+fields+`}`)
	r := &rig{t: t, set: newSetState(setRecord{Set: *set})}
	r.newController()
	r.sets[set.Name] = r.set
	r.revise(r.set)
	return r
}

// add stores a server, named s00, s01 and so on, and each a second younger than the last.
func (r *rig) add(node string, state api.ServerState, edits ...func(*server)) *server {
	s := newServer(&r.set.Set, fmt.Sprintf("s%02d", r.added), epoch.Add(time.Duration(r.added)*time.Second))
	r.added++
	if s.State, s.Node = state, node; node != "" {
		s.Lease = scheduler.LeaseRef{Node: node, ID: api.ServerLeaseID(s.Set, s.Name), Serial: uint64(r.added)}
		s.Address, s.PlacedAt, s.StartedAt = node+".example", time.Now(), time.Now()
	}
	for _, edit := range edits {
		edit(&s)
	}
	return r.save(r.set, s)
}

// addAll takes a list such as "Ready, 2 old Error", and puts all on one node.
func (r *rig) addAll(list string) {
	for group := range strings.SplitSeq(list, ",") {
		words := strings.Fields(group)
		if len(words) == 0 {
			continue
		}
		count, err := strconv.Atoi(words[0])
		if err != nil {
			count = 1
		}
		state, node := api.ServerState(words[len(words)-1]), "n1"
		if !slices.Contains(api.ServerStates(), state) {
			r.t.Fatalf("%s is no state", state)
		}
		if state == api.ServerPending {
			node = ""
		}
		for range count {
			r.add(node, state, func(s *server) {
				s.Overdue, s.Stranded = slices.Contains(words, "old"), slices.Contains(words, "stranded")
				if slices.Contains(words, "outdated") {
					s.Revision = r.set.PreviousRevision
				}
			})
		}
	}
}

func withCounter(key string, count, capacity int64) func(*server) {
	return func(s *server) { s.Counters[key] = api.Counter{Count: count, Capacity: capacity} }
}

func withList(key string, length, capacity int64) func(*server) {
	return func(s *server) {
		list := api.ValueList{Capacity: capacity}
		for i := range length {
			list.Values = append(list.Values, fmt.Sprint("set", i))
		}
		s.Lists[key] = list
	}
}

// onePass returns how many servers a pass adds, and the names of those that it stops.
func (r *rig) onePass() (added int, stopped []string) {
	before := maps.Clone(r.set.servers)
	r.pass(r.set)
	for name, s := range before {
		if now := r.set.servers[name]; s.State != api.ServerShutdown && (now == nil || now.State == api.ServerShutdown) {
			stopped = append(stopped, name)
		}
	}
	for name := range r.set.servers {
		if before[name] == nil {
			added++
		}
	}
	slices.Sort(stopped)
	return added, stopped
}

// flush ends the batch, and returns how many records it wrote.
func (r *rig) flush() int {
	r.t.Helper()
	r.dropLapsedClaims()
	txn := r.endBatch().txn
	if result := r.log.Execute(epoch, txn)[0]; !result.Changed {
		r.t.Fatalf("the batch failed: %v", result.Err())
	}
	return len(txn) - 1
}

// failOver replaces the controller by one that has only the log.
func (r *rig) failOver() {
	r.t.Helper()
	r.flush()
	r.newController()
	r.set = r.sets["lobby"]
}

// tryClaim takes the fields of a claim, as JSON without the braces.
func (r *rig) tryClaim(fields string) (*api.Server, error) {
	r.t.Helper()
	return r.claim(claimRequest{Set: "lobby", Claim: parse[api.ClaimRequest](r.t, "{"+fields+strings.Repeat(",", min(len(fields), 1))+`"sets":["lobby"]}`)})
}

// claimed returns the name of the server that a claim gets, or "".
func (r *rig) claimed(fields string) string {
	r.t.Helper()
	if s := portdtest.Must(r.tryClaim(fields))(r.t); s != nil {
		return s.Name
	}
	return ""
}

func (r *rig) tryChange(name, body string) (changeAnswer, error) {
	r.t.Helper()
	return r.change(changeRequest{serverRef{"lobby", name}, parse[api.ServerChange](r.t, body)})
}

func (r *rig) report(name, body string) api.Server {
	r.t.Helper()
	return portdtest.Must(r.tryChange(name, body))(r.t).Server
}

func namesOf(servers []*server) (names []string) {
	for _, s := range servers {
		names = append(names, s.Name)
	}
	return names
}

func (r *rig) drop(lease scheduler.LeaseRef) { r.handle(scheduler.Event{Lease: lease}) }

func (r *rig) setNode(node string, ready bool) { r.tell(api.Standing{Node: node, Ready: ready}) }

func (r *rig) tell(node api.Standing) {
	node.Address = node.Node + ".example"
	r.handle(scheduler.Event{Node: &scheduler.Node{Standing: node, HeartbeatTTL: api.Duration(3 * time.Second)}})
}

// tryPut replaces the set by one with some fields, given as JSON without the braces.
func (r *rig) tryPut(fields string) (api.Set, error) {
	r.t.Helper()
	return r.put(putRequest{Set: *parse[api.Set](r.t, `{"name":"lobby",`+fields+`}`)})
}

// release gives the set a template with another build, and keeps its other fields.
func (r *rig) release(build string) api.Set {
	r.t.Helper()
	set := r.set.answer()
	set.Template = &api.Template{Build: build}
	portdtest.NoError(r.t, set.Normalize())
	return portdtest.Must(r.put(putRequest{Set: set}))(r.t)
}

// settle runs passes until there is nothing more to do. All nodes count as equally loaded.
func (r *rig) settle() {
	r.t.Helper()
	for len(r.needPass) > 0 {
		r.set.hasLoads = true
		r.passAll()
		r.flush()
	}
}

// wait settles, moves the shard's clock, answers the alarms that ring, and settles again.
func (r *rig) wait(d time.Duration) {
	r.t.Helper()
	r.settle()
	r.flush()
	r.log.Apply(&raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, epoch, d, raftfsm.AppendCommand(nil, raftfsm.Tick{}))})
	r.answerAlarms()
	r.settle()
	r.flush()
}

// states lists the state of each server that add has made, with its reason if it has one.
func (r *rig) states() string {
	var all []string
	r.flush()
	for i := range r.added {
		s := findServer(r.log.View(), serverRef{"lobby", fmt.Sprintf("s%02d", i)})
		all = append(all, strings.TrimSuffix(string(s.State)+":"+string(s.Reason), ":"))
	}
	return strings.Join(all, " ")
}

// place gives each Pending server a lease on a node, and returns their names.
func (r *rig) place(node string) (names []string) {
	for _, id := range r.set.want().IDs {
		r.serials++
		granted := raftfsm.Owned{Lease: api.Lease{Node: node, ID: id, Serial: 1000 + r.serials}, Address: node + ".example"}
		r.handle(scheduler.Event{Lease: scheduler.RefOf(granted.Lease), Granted: &granted})
		names = append(names, serverOf(id).Server)
	}
	return names
}

func (r *rig) conditions() (reasons []api.ConditionReason) {
	for _, condition := range r.set.answer().Status.Conditions {
		reasons = append(reasons, condition.Reason)
	}
	return reasons
}

func (r *rig) hasEvent(reason string) bool {
	return slices.ContainsFunc(r.set.Events, func(e api.Event) bool { return e.Reason == reason })
}
