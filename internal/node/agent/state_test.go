package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestCleanExitsDoNotPushOutTheLogsOfFailures(t *testing.T) {
	s, unlock, err := openState(t.TempDir(), "n1", "lobby")
	portdtest.NoError(t, err)
	create := func(name string) []string {
		portdtest.NoError(t, s.create(name, record{}))
		parts := []string{name, name + ".1"}
		for _, part := range parts {
			portdtest.NoError(t, os.WriteFile(s.logPath(part), nil, 0o600))
		}
		return parts
	}
	want := create("a-running")
	for _, kind := range []string{"b-failed", "c-clean"} {
		for i := range keptLogs + 5 {
			name := fmt.Sprintf("%s-%02d", kind, i)
			if parts := create(name); i >= 5 {
				want = append(want, parts...)
			}
			portdtest.NoError(t, s.forget(name, kind == "b-failed"))
		}
	}
	var got []string
	for _, log := range portdtest.Must(os.ReadDir(s.dir("logs")))(t) {
		got = append(got, log.Name())
	}
	portdtest.Equal(t, "the logs", got, want)
	portdtest.Equal(t, "the marks", len(portdtest.Must(os.ReadDir(s.dir("clean")))(t)), keptLogs)
	portdtest.NoError(t, unlock())
}

func TestLeaseIDsThatWouldLeaveTheStateDirectoryAreNoServers(t *testing.T) {
	for id, want := range map[string]bool{
		"set/lobby/lobby-1": true, "set/lobby/..": false, "set/lobby/a/b": false, "set/../a": false, "set/lobby": false, "lobby/a": false,
	} {
		if _, _, got := parseLeaseID(id); got != want {
			t.Errorf("%s is a server's: %t, want %t", id, got, want)
		}
	}
}

func TestAServersDirectoryHasOneNameThroughALink(t *testing.T) {
	root, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	portdtest.NoError(t, os.Symlink(root, link))
	nameThrough := func(path string) string {
		s, unlock, err := openState(path, "n1", "lobby")
		portdtest.NoError(t, err)
		portdtest.NoError(t, unlock())
		return string(s.supervisorDir("lobby-1"))
	}
	portdtest.Equal(t, "the name", nameThrough(link), nameThrough(root))
}
