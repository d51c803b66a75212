package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestABackupIsNotWrittenToATerminal(t *testing.T) {
	if _, err := findDestination(new(cobra.Command), "-", true); err == nil || !strings.Contains(err.Error(), "terminal") {
		t.Errorf("standard output: got %v, want a refusal that names the terminal", err)
	}
	if _, err := findDestination(new(cobra.Command), filepath.Join(t.TempDir(), "portd.backup"), true); err != nil {
		t.Errorf("a file, from a terminal: %v", err)
	}
}
