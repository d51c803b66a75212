package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
)

// A lab owns the processes and files of a comparison, so that closing it leaves
// nothing behind, however far the comparison got.
type lab struct {
	dir       string
	self      string // this program, which is also the ceiling and etcd
	portd     string
	processes []*process
}

func openLab(parent, portdBinary string) (*lab, error) {
	if err := checkRealDisk(parent); err != nil {
		return nil, fmt.Errorf("-dir %s: %w", parent, err)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "portd-compare-")
	if err != nil {
		return nil, err
	}
	return &lab{dir: dir, self: self, portd: portdBinary}, nil
}

func (l *lab) dataDir() (string, error) { return os.MkdirTemp(l.dir, "data-") }

func (l *lab) launch(name, binary string, args ...string) (*process, error) {
	output, err := os.CreateTemp(l.dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	p, err := startProcess(name, output, binary, args)
	if err == nil {
		l.processes = append(l.processes, p)
	}
	return p, errors.Join(err, output.Close())
}

func (l *lab) close() error {
	var err error
	for _, p := range slices.Backward(l.processes) {
		err = errors.Join(err, p.stop())
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}

const loopback = "127.0.0.1"

func loopbackAddr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// freePorts returns the first of n consecutive loopback ports that are not in use.
func freePorts(n int) (first int, err error) {
	const attempts = 100
	for range attempts {
		if first, err = tryPorts(n); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("find %d free ports in a row: %w", n, err)
}

func tryPorts(n int) (int, error) {
	first, err := tryPort(0)
	for i := 1; i < n && err == nil; i++ {
		_, err = tryPort(first + i)
	}
	return first, err
}

// tryPort binds a port and releases it. Zero lets the kernel choose.
func tryPort(port int) (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback), Port: port})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
