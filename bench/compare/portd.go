package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os/exec"

	"github.com/portd/portd/internal/cli/bench/load"
)

// portdWith starts one member of portd as shipped, but for the given flags.
func portdWith(flags ...string) func(context.Context, *lab) (deployment, error) {
	return func(ctx context.Context, l *lab) (deployment, error) {
		_, running, err := deployPortd(ctx, l, flags...)
		return running, err
	}
}

func deployPortd(ctx context.Context, l *lab, flags ...string) (*portdMember, deployment, error) {
	version, err := portdVersion(l.portd)
	if err != nil {
		return nil, deployment{}, err
	}
	m, err := startPortd(ctx, l, flags...)
	if err != nil {
		return nil, deployment{}, err
	}
	return m, deployment{version: version, locate: fixedAddrs(m.addr()), dial: dialHTTP, snapshots: m.snapshots}, nil
}

func dialHTTP(ctx context.Context, addr string, t tuning) (load.Conn, error) {
	return load.Portd{Yield: t.yield}.Dial(ctx, addr)
}

func startPortd(ctx context.Context, l *lab, flags ...string) (*portdMember, error) {
	members, err := preparePortdMembers(l, oneName)
	if err != nil {
		return nil, err
	}
	members[0].flags = flags
	return members[0], members[0].start(ctx, l)
}

func portdVersion(binary string) (string, error) {
	path, err := exec.LookPath(binary)
	if err != nil {
		return "", fmt.Errorf("-portd must name a built binary: %w", err)
	}
	build, err := buildinfo.ReadFile(path)
	if err != nil {
		return "", err
	}
	return build.Main.Version + ", built with " + build.GoVersion, nil
}

// A portdMember keeps its ports and files from one launch to the next.
type portdMember struct {
	name    string
	port    int // the API's; the next is the peers'
	dataDir string
	flags   []string
	process *process // of the latest launch
}

const portsPerPortdMember = 2

func preparePortdMembers(l *lab, names []string) ([]*portdMember, error) {
	port, err := freePorts(len(names) * portsPerPortdMember)
	if err != nil {
		return nil, err
	}
	members := make([]*portdMember, len(names))
	for i, name := range names {
		dir, err := l.dataDir()
		if err != nil {
			return nil, err
		}
		members[i] = &portdMember{name: name, port: port + i*portsPerPortdMember, dataDir: dir}
	}
	return members, nil
}

func (m *portdMember) addr() string     { return loopbackAddr(m.port) }
func (m *portdMember) peerAddr() string { return loopbackAddr(m.port + 1) }

func (m *portdMember) launch(l *lab) (err error) {
	args := append([]string{"serve", "--data-dir", m.dataDir, "--listen", m.addr()}, m.flags...)
	m.process, err = l.launch("portd", l.portd, args...)
	return err
}

// start launches the member, and returns once it is ready.
func (m *portdMember) start(ctx context.Context, l *lab) error {
	if err := m.launch(l); err != nil {
		return err
	}
	return m.process.await(ctx, readyz(m.addr()))
}
