package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestABadBackupNeverReplacesTheFile(t *testing.T) {
	for name, test := range map[string]struct {
		sent   string
		err    error
		reason string
		tries  int
	}{
		"refused":     {"", api.Errorf(api.ErrUnavailable, "no leader"), "no leader", 1},
		"broken off":  {"portd backup\n\x01", api.Errorf(api.ErrUnavailable, "broke off"), "broke off", saveTries},
		"cut short":   {"portd backup\n\x01", nil, "no good: it does not match its checksum", 1},
		"not portd's": {"<html>a proxy's page</html>", nil, "no good: it is not a portd backup", 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			file := filepath.Join(dir, "portd.backup")
			portdtest.NoError(t, os.WriteFile(file, []byte("good"), 0o600))
			tries := 0
			_, err := saveBackup(t.Context(), func(_ context.Context, w io.Writer) error {
				tries++
				for _, b := range []byte(test.sent) {
					if _, err := w.Write([]byte{b}); err != nil {
						return err
					}
				}
				return test.err
			}, destination{name: file, file: file})
			portdtest.Fails(t, err, nil, test.reason)
			portdtest.Equal(t, "the tries", tries, test.tries)
			portdtest.Equal(t, "the file", string(portdtest.Must(os.ReadFile(file))(t)), "good")
			portdtest.Equal(t, "the number of files", len(portdtest.Must(os.ReadDir(dir))(t)), 1)
		})
	}
}
