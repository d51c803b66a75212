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

// Ports come in slots of three: the API's, the peers', and a guard. They lie
// below the ephemeral range, so no outgoing connection takes one during a restart.
const (
	firstPort = 20000
	slotSize  = 3
	slots     = 3000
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
	for _, slot := range rand.Perm(slots) {
		port := firstPort + slot*slotSize
		// To listen on the guard is a lock that the kernel drops if we crash.
		guard, err := net.Listen("tcp", Loopback(port+2))
		if err != nil {
			continue
		}
		t.Cleanup(func() {
			if err := guard.Close(); err != nil {
				t.Error(err)
			}
		})
		if errors.Join(probe(port), probe(port+1)) == nil {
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
