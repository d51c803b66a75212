package raftfsm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

var workloadNodes = []string{"n1", "n2"}

// A workload draws random commands from few ids and few ports, so that they
// collide often. Its model follows along, to aim repeats and fences.
type workload struct {
	*rand.Rand
	model *model
}

func newWorkload(seed uint64) *workload {
	return &workload{Rand: rand.New(rand.NewPCG(seed, 0)), model: newModel()}
}

func oneOf[T any](w *workload, choices ...T) T { return choices[w.IntN(len(choices))] }

// next returns a command and what the model makes of it.
func (w *workload) next() (raftfsm.Command, outcome) {
	var command raftfsm.Command
	key := onNode{oneOf(w, workloadNodes...), fmt.Sprint("id-", w.IntN(20))}
	switch roll := w.IntN(100); {
	case roll < 3 || w.model.ranges.Version == 0:
		command = w.setRanges()
	case roll < 35:
		serial := w.model.leases[key].Serial
		command = &raftfsm.Free{Node: key.node, ID: key.name, Serial: oneOf(w, nil, nil, &serial, new(serial+1), new(uint64(0)))}
	default:
		command = w.allocate(key)
	}
	return command, w.model.apply(command)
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
	}}
}

func (w *workload) allocate(key onNode) *raftfsm.Allocate {
	for {
		request := api.AllocateRequest{
			Node: key.node, ID: key.name, Ports: []api.Port{},
			Labels: oneOf(w, nil, api.Labels{"game": "chess"}, api.Labels{"game": "go", "tier": ""}),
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
