package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Servers listen below the ephemeral range, so that no outgoing connection takes
// the port of one that has yet to start, or to restart.
const (
	firstListenPort = 10_000
	listenPorts     = 10_000
)

func loopbackAddr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// freePorts returns the first of n consecutive loopback ports that are not in use.
func freePorts(n int) (first int, err error) {
	const attempts = 100
	for range attempts {
		first = firstListenPort + rand.IntN(listenPorts-n)
		if err = tryPorts(first, n); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("find %d free ports in a row: %w", n, err)
}

func tryPorts(first, n int) error {
	for i := range n {
		listener, err := net.Listen("tcp", loopbackAddr(first+i))
		if err != nil {
			return err
		}
		if err := listener.Close(); err != nil {
			return err
		}
	}
	return nil
}
