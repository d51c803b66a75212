package portdtest

import (
	"path/filepath"
	"slices"
	"testing"
)

// Member is a data directory and a port, on which portd serve can be started
// again and again.
type Member struct {
	*Client
	// Process is that of the latest start.
	*Process

	DataDir string
	// Port is the API's. The next one is free for peers.
	Port int
	// Flags and Env may be changed between starts.
	Flags, Env []string
	// Program is the path of another portd to run, such as [Released]. It may be changed between starts too.
	Program string

	t testing.TB
}

// Serve returns a new cluster of one that is ready.
func Serve(t testing.TB, flags ...string) *Member {
	t.Helper()
	m := NewMember(t, flags...)
	m.Start()
	m.WaitReady()
	return m
}

// ServeWithoutRace is [Serve] with [BinaryWithoutRace].
func ServeWithoutRace(t testing.TB, flags ...string) *Member {
	t.Helper()
	m := NewMember(t, flags...)
	m.Program = BinaryWithoutRace(t)
	m.Restart()
	return m
}

// NewMember returns a member that has not been started.
func NewMember(t testing.TB, flags ...string) *Member {
	t.Helper()
	port := ReservePort(t)
	return &Member{
		Client:  NewClient(t, Loopback(port)),
		DataDir: filepath.Join(t.TempDir(), "data"),
		Port:    port,
		Flags:   flags,
		t:       t,
	}
}

// Start starts the member, and does not wait for it.
func (m *Member) Start() {
	m.t.Helper()
	if m.Process != nil && !m.Exited() {
		m.t.Fatal("the member is running already")
	}
	m.http.CloseIdleConnections()
	args := slices.Concat([]string{"serve", "--data-dir", m.DataDir, "--listen", m.Addr}, m.Flags)
	m.Process = Command{Program: m.Program, Args: args, Env: m.Env}.Start(m.t)
}

// WaitReady waits until /readyz answers 200.
func (m *Member) WaitReady() {
	m.t.Helper()
	m.WaitReadyAt(m.Client)
}

// Restart starts a member that was killed or stopped, and waits until it is ready.
func (m *Member) Restart() {
	m.t.Helper()
	m.Start()
	m.WaitReady()
}

// WaitReadyAt waits until /readyz answers the client with 200. It fails the
// test as soon as the process ends.
func (p *Process) WaitReadyAt(client *Client) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if p.Exited() {
			p.t.Fatal("portd ended before it was ready")
		}
		return client.Ready()
	})
}
