package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestOnlyTheLatestLogsOfEndedServersStay(t *testing.T) {
	s, unlock, err := openState(t.TempDir(), "n1", "lobby")
	portdtest.NoError(t, err)
	create := func(name string) { portdtest.NoError(t, portdtest.Must(s.create(name, record{}))(t).Close()) }
	create("oldest-but-running")
	want := []string{"oldest-but-running"}
	for i := range keptLogs + 5 {
		name := fmt.Sprintf("server-%02d", i)
		create(name)
		portdtest.NoError(t, s.forget(name))
		if i >= 5 {
			want = append(want, name)
		}
	}
	var got []string
	for _, log := range portdtest.Must(os.ReadDir(s.dir("logs")))(t) {
		got = append(got, log.Name())
	}
	portdtest.Equal(t, "the logs", got, want)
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
