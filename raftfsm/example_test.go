package raftfsm_test

import (
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func Example() {
	request := api.AllocateRequest{Node: "n1", ID: "match-42", Ports: []api.Port{{Name: "game", Protocol: api.TCPUDP}}}
	if err := request.Normalize(); err != nil {
		panic(err)
	}

	var fsm raftfsm.FSM
	results := fsm.Execute(time.Now(),
		raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 7000, Last: 8000}}}},
		(*raftfsm.Allocate)(&request))
	if err := results[1].Err(); err != nil {
		panic(err)
	}
	for _, port := range results[1].Lease("n1").Ports {
		fmt.Println(port.Name, port.HostPort)
	}
	// Output:
	// game-tcp 7000
	// game-udp 7000
}
