package raftfsm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

var workloadNodes = []string{"n1", "n2"}

// A workload draws random commands from few ids and few ports, so that they
// collide often. Its model follows along, to aim repeats and fences.
type workload struct {
	*rand.Rand
	model *model
	nodes []string
	// hasTeams makes teams, and has their tokens send many of the commands.
	hasTeams bool
}

func newWorkload(seed uint64) *workload {
	return &workload{Rand: rand.New(rand.NewPCG(seed, 0)), model: newModel(), nodes: workloadNodes}
}

func oneOf[T any](w *workload, choices ...T) T { return choices[w.IntN(len(choices))] }

// next returns a command and what the model makes of it.
func (w *workload) next() (raftfsm.Command, outcome) {
	var command raftfsm.Command
	key := onNode{oneOf(w, w.nodes...), w.id()}
	switch roll := w.IntN(100); {
	case roll < 3 || w.model.ranges.Version == 0:
		command = w.setRanges()
	case roll < 22:
		serial := w.model.leases[key].Serial
		command = &raftfsm.Free{
			Node: key.node, ID: key.name, Serial: oneOf(w, nil, nil, &serial, new(serial+1), new(uint64(0))), Busy: w.IntN(4) == 0,
		}
	case roll < 27:
		serial := w.model.leases[key].Serial
		command = &raftfsm.Renew{Node: key.node, IDs: []string{key.name, w.id(), w.id()}, Serials: oneOf(w, nil, []uint64{serial, serial, serial + 1})}
	case roll < 31:
		command = w.putNode(key.node)
	case roll < 41:
		command = raftfsm.Heartbeat{Node: oneOf(w, key.node, key.node, key.node, "stranger"), Sets: w.heartbeatSets()}
	case roll < 43:
		command = raftfsm.DeleteNode{Node: key.node, Force: w.IntN(2) == 0}
	case roll < 47:
		command = w.sync(key.node)
	case roll < 57:
		command = &raftfsm.Place{Lease: *w.allocate(key), Set: oneOf(w, "", "lobby", "arena"), Requests: w.requests()}
	case roll < 61:
		command = w.takeBack(key)
	default:
		command = w.allocate(key)
	}
	command = w.withTeams(command)
	return command, w.model.apply(command)
}

// entry is a step of the clock, some commands, and what the model makes of them.
type entry struct {
	elapsed  time.Duration
	commands []raftfsm.Command
	want     []outcome
}

func (e entry) applyTo(fsm *raftfsm.FSM) (got []outcome) {
	for i, result := range after(fsm, e.elapsed, e.commands...) {
		got = append(got, observe(e.commands[i], result))
	}
	return got
}

// entry draws whole seconds mostly, so that the clock often lands exactly on a deadline.
func (w *workload) entry() entry {
	e := entry{elapsed: oneOf(w, 0, 0, time.Millisecond, time.Second-time.Millisecond, time.Second, time.Second, 2*time.Second)}
	if w.IntN(25) == 0 {
		e.elapsed = oneOf(w, time.Minute, 5*time.Minute-time.Second, time.Hour-time.Second, time.Hour)
	}
	w.model.now += e.elapsed
	for range oneOf(w, 0, 1, 1, 2, 6) {
		command, want := w.next()
		e.commands, e.want = append(e.commands, command), append(e.want, want)
	}
	w.model.expire()
	return e
}

func (w *workload) id() string { return fmt.Sprint("id-", w.IntN(20)) }

func (w *workload) duration() time.Duration {
	return oneOf(w, 0, 0, time.Second, 3*time.Second, 10*time.Second, time.Minute)
}

func (w *workload) labels() api.Labels {
	return oneOf(w, nil, api.Labels{"game": "chess"}, api.Labels{"game": "go", "tier": ""})
}

func (w *workload) heartbeatSets() []string {
	return oneOf(w, nil, []string{"lobby"}, []string{"lobby"}, []string{"arena"}, []string{"rare", "arena", "rare"})
}

func (w *workload) requests() api.Amounts {
	return api.Amounts{MilliCPU: oneOf[int64](w, 0, 500, 1000), MemoryBytes: oneOf[int64](w, 0, 0, 1<<30)}
}

func (w *workload) resources() api.Resources {
	return api.Resources{CPU: oneOf[api.Quantity](w, "", "", "0", "1", "1500m"), Memory: oneOf[api.Quantity](w, "", "", "1Gi", "2Gi")}
}

// takeBack asks for the ports that the id has, if it has any, or else for some number.
func (w *workload) takeBack(key onNode) *raftfsm.TakeBack {
	lease := w.model.leases[key]
	for {
		if lease.ID == "" || w.IntN(4) == 0 {
			p := w.port()
			p.HostPort = w.portNumber()
			lease = api.Lease{ID: key.name, Ports: []api.Port{p}}
		}
		// A sync's report has entries in the same form: normalized, and with their numbers.
		request := api.SyncRequest{Node: key.node, Leases: []api.Lease{lease}}
		if request.Normalize() == nil {
			return &raftfsm.TakeBack{Lease: raftfsm.Allocate{Node: key.node, ID: key.name, Ports: request.Leases[0].Ports}, Requests: w.requests()}
		}
		lease = api.Lease{}
	}
}

func (w *workload) putNode(name string) *raftfsm.PutNode {
	return &raftfsm.PutNode{Node: api.Node{
		Name: name, Address: name + ".example", Labels: w.labels(), HeartbeatTTL: api.Duration(w.duration()),
		Ready: new(w.IntN(8) > 0), Cordoned: w.IntN(8) == 0, Draining: w.IntN(8) == 0, Capacity: oneOf(w, nil, nil, new(w.IntN(6))),
		Resources: w.resources(),
		Reserved:  oneOf(w, "", "5-6,64,4095-4096,65535", w.portList().String()),
		Ranges:    oneOf(w, nil, nil, map[string]string{oneOf(w, "default", "default", "voice", "missing"): w.portList().String()}),
	}}
}

// sync reports some of a node's leases as they are, and some that are made up or of another node.
func (w *workload) sync(node string) *raftfsm.Sync {
	for {
		request := api.SyncRequest{Node: node, Leases: []api.Lease{}, UpToSerial: w.model.serial - w.Uint64N(min(w.model.serial, 10)+1), MatchLabels: w.labels()}
		for _, lease := range w.model.sortedLeases() {
			if lease.Node == node && w.IntN(3) > 0 || w.IntN(10) == 0 {
				lease.Node = node
				request.Leases = append(request.Leases, lease)
			}
		}
		for range w.IntN(3) {
			p := w.port()
			p.HostPort = w.portNumber()
			request.Leases = append(request.Leases, api.Lease{ID: oneOf(w, w.id(), w.id(), "placement/a"), Ports: []api.Port{p}, TTL: api.Duration(w.duration())})
		}
		if request.Normalize() == nil {
			return (*raftfsm.Sync)(&request)
		}
	}
}

// commands returns n commands, with transactions among them.
func (w *workload) commands(n int) []raftfsm.Command {
	commands := make([]raftfsm.Command, n)
	for i := range commands {
		if w.IntN(10) > 0 {
			commands[i], _ = w.next()
			continue
		}
		write := put(oneOf(w, "set", "service"), fmt.Sprint(w.IntN(5)), fmt.Sprint(i), w.Uint64N(3))
		write.Delete = w.IntN(3) == 0
		commands[i] = raftfsm.Txn{write}
	}
	return commands
}

// neighbourhoods lie across the edges of a word and a page, and at the ends of the ports.
var neighbourhoods = []api.Span{{First: 1, Last: 12}, {First: 56, Last: 72}, {First: 4088, Last: 4104}, {First: 65524, Last: 65535}}

func (w *workload) portNumber() int {
	near := oneOf(w, neighbourhoods...)
	return int(near.First) + w.IntN(int(near.Last-near.First)+1)
}

func (w *workload) portList() (list api.PortList) {
	for _, near := range neighbourhoods {
		if w.IntN(2) == 0 {
			list = append(list, api.Span{First: near.First + oneOf[uint16](w, 0, 3), Last: near.Last - oneOf[uint16](w, 0, 4)})
		}
	}
	return list
}

// passingRange lives for one version. It never returns, because the API does
// not say where picks resume in a range that was deleted and made again.
func passingRange(version uint64) string { return fmt.Sprint("event-", version) }

func (w *workload) setRanges() raftfsm.SetRanges {
	version := w.model.ranges.Version + oneOf[uint64](w, 0, 1, 1, 2)
	return raftfsm.SetRanges{Version: version, Ranges: map[string]api.PortList{
		"default": w.portList(), "voice": w.portList(), passingRange(version): w.portList(),
	}, Cooldowns: map[string]time.Duration{"default": w.duration(), "voice": w.duration(), passingRange(version): w.duration()}}
}

func (w *workload) allocate(key onNode) *raftfsm.Allocate {
	for {
		request := api.AllocateRequest{
			Node: key.node, ID: key.name, Ports: []api.Port{},
			Labels: w.labels(), TTL: api.Duration(w.duration()),
		}
		if granted, ok := w.model.requests[key]; ok && w.IntN(2) == 0 {
			request.Ports = slices.Clone(granted)
		} else {
			for range oneOf(w, 0, 1, 1, 1, 2, 2, 3, 5) {
				request.Ports = append(request.Ports, w.port())
			}
		}
		if request.Normalize() == nil {
			return (*raftfsm.Allocate)(&request)
		}
	}
}

func (w *workload) port() api.Port {
	p := api.Port{
		Name:       oneOf(w, "", fmt.Sprint("p", w.IntN(100))),
		PortPolicy: oneOf(w, api.Dynamic, api.Dynamic, api.Passthrough, api.Static, api.Static, api.None),
		Protocol:   oneOf(w, api.TCP, api.UDP, api.SCTP, api.TCPUDP),
		Range:      oneOf(w, "", "", "", "voice", "voice", passingRange(w.model.ranges.Version-oneOf[uint64](w, 0, 0, 0, 1))),
		HostIP:     oneOf(w, "", "", "::", "10.0.0.1", "::ffff:10.0.0.1", "10.0.0.2", "2001:db8::1"),
		Count:      oneOf(w, 0, 0, 1, 2, 3, 7),
		Align:      oneOf(w, 0, 0, 2, 5),
	}
	if !p.PortPolicy.Picks() {
		p.HostPort = w.portNumber()
	}
	if p.PortPolicy != api.Passthrough {
		p.ContainerPort = oneOf(w, 0, 7777)
	}
	return p
}
