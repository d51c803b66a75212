package backup

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	for _, entry := range portdtest.Must(os.ReadDir(dir))(t) {
		names = append(names, entry.Name())
	}
	return names
}

func TestPruneTouchesOnlyTheMembersOwnOldBackups(t *testing.T) {
	f := newFolder(t.TempDir(), "c1", "a")
	now := time.Date(2027, 1, 4, 18, 0, 0, 0, time.UTC)
	kept := []string{
		"portd-c1-a-20270104T180000Z.backup",
		"portd-c1-a-20270104T170000Z.backup",
		"portd-c1-a-20290101T000000Z.backup", // these two are from a clock that was wrong
		"portd-c1-a-20300101T000000Z.backup",
		"portd-c1-a-b-20200101T000000Z.backup",
		"portd-c2-a-20200101T000000Z.backup",
		"portd-c1-a-20200101T000000Z.backup.gz",
		"portd-c1-a-20200101T000000.5Z.backup",
		"portd-c1-a-before-the-upgrade.backup",
		"20200101T000000Z",
	}
	for _, name := range append(slices.Clone(kept), "portd-c1-a-20270104T160000Z.backup") {
		portdtest.NoError(t, os.WriteFile(filepath.Join(f.dir, name), nil, 0o600))
	}
	directory := f.path(now.AddDate(-1, 0, 0))
	portdtest.NoError(t, os.Mkdir(directory, 0o700))

	portdtest.Equal(t, "the newest", portdtest.Must(f.newest(now))(t), now)
	portdtest.NoError(t, f.prune(now, 2))
	portdtest.Equal(t, "the files", namesIn(t, f.dir), slices.Sorted(slices.Values(append(kept, filepath.Base(directory)))))
}

func TestBackupThatFailsItsCheckLeavesNothing(t *testing.T) {
	f := newFolder(t.TempDir(), "c1", "a")
	portdtest.NoError(t, os.WriteFile(f.partial(), []byte("left by a crash"), 0o600))
	portdtest.NoError(t, f.prepare())
	err := f.add(time.Now(), func(w io.Writer) error { return portdtest.ErrorOf(io.WriteString(w, magic+"cut short")) })
	portdtest.Fails(t, err, nil, "no good")
	portdtest.Equal(t, "the files", namesIn(t, f.dir), nil)
}
