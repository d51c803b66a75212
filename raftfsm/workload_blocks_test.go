package raftfsm_test

import (
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// blockWorkload draws commands that are too large for the model: long blocks on many
// addresses that lie over each other, and one address with hundreds of holdings.
type blockWorkload struct {
	*workload
	rangesVersion uint64
}

func (c *blockWorkload) entry() entry {
	e := entry{elapsed: oneOf(c.workload, 0, 0, time.Second, 5*time.Second, time.Minute)}
	for range oneOf(c.workload, 1, 4, 16) {
		e.commands = append(e.commands, c.command())
	}
	return e
}

func (c *blockWorkload) command() raftfsm.Command {
	node, id := oneOf(c.workload, "n1", "n1", "n1", "n2"), c.id()
	switch roll := c.IntN(200); {
	case roll < 2 || c.rangesVersion == 0:
		c.rangesVersion++
		return raftfsm.SetRanges{
			Version:   c.rangesVersion,
			Ranges:    map[string]api.PortList{"default": {{First: 1, Last: 5000}, {First: 60000, Last: 65535}}, "voice": {{First: 4000, Last: 4400}}},
			Cooldowns: map[string]time.Duration{"default": c.duration(), "voice": c.duration()},
		}
	case roll < 4:
		return c.putNode(node)
	case roll < 5:
		return raftfsm.DeleteNode{Node: node, Force: c.IntN(3) == 0}
	case roll < 9:
		return &raftfsm.Reserve{Holder: oneOf(c.workload, "service/a", "service/b"), Ports: []uint16{uint16(c.portNumber()), uint16(c.portNumber())}}
	case roll < 15:
		return c.sync(node)
	case roll < 22:
		return place(node, id, c.allocate(node, id).Ports...)
	case roll < 80:
		return &raftfsm.Free{Node: node, ID: id, Busy: c.IntN(8) == 0}
	default:
		return c.allocate(node, id)
	}
}

func (c *blockWorkload) id() string { return fmt.Sprint("id-", c.IntN(200)) }

func (c *blockWorkload) portNumber() int { return oneOf(c.workload, 1, 3900, 64900) + c.IntN(600) }

func (c *blockWorkload) port() api.Port {
	p := api.Port{
		Protocol: oneOf(c.workload, api.TCP, api.UDP, api.SCTP, api.TCPUDP),
		HostIP:   oneOf(c.workload, "", "10.0.0.1", "10.0.0.1", fmt.Sprint("10.0.1.", c.IntN(40)), fmt.Sprint("10.0.1.", c.IntN(40))),
		Count:    oneOf(c.workload, 0, 0, 0, 0, 2, 5, 64, 1+c.IntN(300)),
	}
	if p.HostIP != "" && p.HostIP != "10.0.0.1" && c.IntN(10) == 0 {
		p.Count = 1 + c.IntN(5000)
	}
	if c.IntN(2) == 0 {
		p.HostPort = c.portNumber()
	} else {
		p.Range, p.Align = oneOf(c.workload, "", "", "voice"), oneOf(c.workload, 0, 0, 2, 7, 100)
	}
	return p
}

func (c *blockWorkload) allocate(node, id string) *raftfsm.Allocate {
	for {
		request := api.AllocateRequest{Node: node, ID: id, Labels: c.labels(), TTL: api.Duration(oneOf(c.workload, 0, 0, 0, time.Minute))}
		for range oneOf(c.workload, 1, 1, 2, 4) {
			request.Ports = append(request.Ports, c.port())
		}
		if request.Normalize() == nil {
			return (*raftfsm.Allocate)(&request)
		}
	}
}

func (c *blockWorkload) sync(node string) *raftfsm.Sync {
	for {
		request := api.SyncRequest{Node: node, UpToSerial: c.Uint64N(1000), MatchLabels: api.Labels{"game": "chess"}}
		for range 1 + c.IntN(6) {
			p := c.port()
			p.HostPort, p.Range, p.Align = c.portNumber(), "", 0
			request.Leases = append(request.Leases, api.Lease{ID: c.id(), Ports: []api.Port{p}})
		}
		if request.Normalize() == nil {
			return (*raftfsm.Sync)(&request)
		}
	}
}
