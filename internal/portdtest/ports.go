package portdtest

import (
	"errors"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"testing"
)

// A pool hands out ports in slots: some for the test, and then a guard. They lie
// below the ephemeral range, so no outgoing connection takes one during a restart.
type pool struct{ first, slots, ports int }

var (
	memberPool  = pool{first: 20000, slots: 3000, ports: 2}
	clusterPool = pool{first: 29000, slots: 100, ports: 6}
)

// forking keeps probes apart from forks. Until it has called exec, a child holds
// a copy of every socket, and would keep a probed port bound.
var forking sync.Mutex

func spawn(command *exec.Cmd) error {
	forking.Lock()
	defer forking.Unlock()
	dieWithParent(command)
	return command.Start()
}

// ReservePort returns a loopback port P such that P and P+1 are free. No other
// test, in this process or another, is given them until this one ends.
func ReservePort(t testing.TB) int {
	t.Helper()
	return memberPool.reserve(t)
}

// ReserveSixPorts is [ReservePort] for three members side by side.
func ReserveSixPorts(t testing.TB) int {
	t.Helper()
	return clusterPool.reserve(t)
}

func (p pool) reserve(t testing.TB) int {
	t.Helper()
	for _, slot := range rand.Perm(p.slots) {
		port := p.first + slot*(p.ports+1)
		// To listen on the guard is a lock that the kernel drops if we crash.
		guard, err := net.Listen("tcp", Loopback(port+p.ports))
		if err != nil {
			continue
		}
		t.Cleanup(func() {
			if err := guard.Close(); err != nil {
				t.Error(err)
			}
		})
		for i := range p.ports {
			err = errors.Join(err, probe(port+i))
		}
		if err == nil {
			return port
		}
	}
	t.Fatal("no loopback port is free")
	return 0
}

func probe(port int) error {
	forking.Lock()
	defer forking.Unlock()
	listener, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
