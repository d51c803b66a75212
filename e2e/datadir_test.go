package e2e

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// failsToStart checks that the member exits with 1, and what it says.
func failsToStart(t *testing.T, m *portdtest.Member, says ...string) {
	t.Helper()
	m.Start()
	portdtest.Eventually(t, func() error {
		if m.Exited() {
			return nil
		}
		if strings.Contains(m.Log(), "msg=serving") {
			t.Fatal("portd started")
		}
		return errors.New("portd is running")
	})
	exit := m.Wait()
	equal(t, "the exit status", exit.Code, 1)
	contains(t, exit.Stderr, says...)
}

func replaceInFile(t *testing.T, path, old, replacement string) {
	t.Helper()
	data := must(os.ReadFile(path))(t)
	if !bytes.Contains(data, []byte(old)) {
		t.Fatalf("%s does not hold %q", path, old)
	}
	if err := os.WriteFile(path, bytes.ReplaceAll(data, []byte(old), []byte(replacement)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestSecondProcessOnADataDirectoryIsRefused(t *testing.T) {
	m := serveUnchanging(t)
	for _, addr := range []string{m.Addr, portdtest.Loopback(portdtest.ReservePort(t))} {
		second := portdtest.NewMember(t)
		second.DataDir, second.Addr = m.DataDir, addr
		failsToStart(t, second, m.DataDir, "in use by another process")
	}
}

func TestDamageStopsTheStart(t *testing.T) {
	t.Parallel()
	const id = "a-lease-to-damage"
	for name, test := range map[string]struct {
		file   string
		damage func(t *testing.T, path string)
		says   string
	}{
		"a changed log entry": {"shard-0/raft.db", func(t *testing.T, path string) { replaceInFile(t, path, id, strings.ToUpper(id)) }, "log entry"},
		"a log cut short":     {"shard-0/raft.db", truncateTo(2 * int64(os.Getpagesize())), "is damaged"},
		"an emptied log":      {"shard-0/raft.db", truncateTo(0), "is damaged"},
		"a missing shard":     {"shard-0", removeAll, "is damaged"},
		"an emptied identity": {"member.json", truncateTo(0), "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			m := serve(t, "--shards", "1")
			must(m.Allocate("n1", id, dynamic))(t)
			must(m.Allocate("n1", "later", dynamic))(t)
			m.Stop()
			path := filepath.Join(m.DataDir, "state", test.file)
			test.damage(t, path)
			failsToStart(t, m, path, "is damaged", test.says)
		})
	}
}

func truncateTo(size int64) func(*testing.T, string) {
	return func(t *testing.T, path string) {
		t.Helper()
		if err := os.Truncate(path, size); err != nil {
			t.Fatal(err)
		}
	}
}

func removeAll(t *testing.T, path string) {
	t.Helper()
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
}

func TestOtherFormatsAreRefusedAndLeftIntact(t *testing.T) {
	m := serve(t)
	must(m.Allocate("n1", "a", dynamic))(t)
	m.Stop()
	identity := filepath.Join(m.DataDir, "state", "member.json")

	replaceInFile(t, identity, `"format": `, `"format": 99`)
	failsToStart(t, m, m.DataDir, "newer portd", "upgrade")

	replaceInFile(t, identity, `"format": 992`, `"format": 1`)
	failsToStart(t, m, m.DataDir, "format 1", "no release")

	replaceInFile(t, identity, `"format": 1`, `"format": 2`)
	m.Restart()
	equal(t, "leases", keysOf(must(m.Leases(""))(t)), []string{"n1 a"})
}
