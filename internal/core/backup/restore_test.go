package backup

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/portdtest"
)

// openPiped opens a backup that can be read only once.
func openPiped(t *testing.T, file []byte, dataDir string) (*Backup, error) {
	t.Helper()
	r, w, err := os.Pipe()
	portdtest.NoError(t, err)
	defer r.Close()
	portdtest.Must(w.Write(file))(t) // it fits in the pipe
	portdtest.NoError(t, w.Close())
	return Open(r, dataDir)
}

func TestAFailedRestoreLeavesNothingBehind(t *testing.T) {
	whole := encode(snapshotsAt(member.SupportedLevel))
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	for _, below := range []string{".", "new/nested/"} {
		root := t.TempDir()
		path, usersFile := root+"/"+below, filepath.Join(root, "notes")
		portdtest.NoError(t, os.WriteFile(usersFile, nil, 0o600))
		wantUntouched := func() {
			t.Helper()
			portdtest.Equal(t, "the files", portdtest.Must(filepath.Glob(filepath.Join(root, "*")))(t), []string{usersFile})
		}

		portdtest.Fails(t, portdtest.ErrorOf(openPiped(t, whole[:len(whole)-1], path)), nil, "truncated or altered")
		wantUntouched()

		saved := portdtest.Must(openPiped(t, whole, path))(t)
		portdtest.Fails(t, saved.Restore(interrupted, path, 0), context.Canceled)
		wantUntouched()

		portdtest.NoError(t, saved.Restore(t.Context(), path, 3))
		saved.Close()
	}
}

func TestAFailedRestoreKeepsWhatItFoundUnderItsOwnNames(t *testing.T) {
	root := t.TempDir()
	portdtest.NoError(t, os.Mkdir(filepath.Join(root, "candidate"), 0o700))
	usersFiles := []string{filepath.Join(root, "candidate", "notes"), filepath.Join(root, "lock")}
	for _, file := range usersFiles {
		portdtest.NoError(t, os.WriteFile(file, nil, 0o600))
	}
	saved := portdtest.Must(openPiped(t, encode(snapshotsAt(member.SupportedLevel)), root))(t)
	defer saved.Close()
	portdtest.Fails(t, saved.Restore(t.Context(), root, 0), nil, "is a directory")
	for _, file := range usersFiles {
		portdtest.Must(os.Stat(file))(t)
	}
}
