package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

// A lab owns the processes and files of one part, so that closing it leaves
// nothing behind, however far the part got.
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

// kill ends p as a crash would, which close then does not count as a failure.
func (l *lab) kill(p *process) error {
	if err := p.handle.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	l.processes = slices.DeleteFunc(l.processes, func(other *process) bool { return other == p })
	return nil
}

func (l *lab) close() error {
	var err error
	for _, p := range slices.Backward(l.processes) {
		err = errors.Join(err, p.stop())
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}
