package cli

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAServersTextCannotDriveTheTerminal(t *testing.T) {
	const text = "a\x1b]0;title\a\r\u009b2J\x7f\u202e\U000e0001\tb"
	server := api.Server{
		Claim: &api.ServerClaim{ID: text}, Annotations: map[string]string{"a": text}, Labels: api.Labels{"a": text},
		Message: text, Output: "first\r\n" + text + "\n", ExitCode: new(0), RemovedAt: time.Unix(0, 0).UTC(),
	}
	shown := map[bool]string{}
	for _, asJSON := range []bool{false, true} {
		var printed strings.Builder
		command := new(cobra.Command)
		command.SetOut(&printed)
		portdtest.NoError(t, show(output{asJSON, command}, server, func(w io.Writer) { printServer(w, server) }))
		if shown[asJSON] = printed.String(); strings.ContainsFunc(shown[asJSON], func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("a control character is in %q", shown[asJSON])
		}
	}
	portdtest.Contains(t, shown[false], "\n  first\n  a\\x1b]0;title\\a\\r", "Exit code:    0\n", "1970-01-01T00:00:00Z")
	var decoded api.Server
	portdtest.NoError(t, json.Unmarshal([]byte(shown[true]), &decoded))
	portdtest.Equal(t, "the server, from its JSON", decoded, server)
}

// writes keeps each write apart.
type writes []string

func (w *writes) Write(data []byte) (int, error) {
	*w = append(*w, string(data))
	return len(data), nil
}

func TestAnAnswerIsOneWrite(t *testing.T) {
	for asJSON, want := range map[bool]string{false: "NAME   PORT\na      7000\n", true: "[\n  7000\n]\n"} {
		var printed writes
		command := new(cobra.Command)
		command.SetOut(&printed)
		portdtest.NoError(t, show(output{asJSON, command}, []int{7000}, func(w io.Writer) {
			row(w, "NAME", "PORT")
			row(w, "a", "7000")
		}))
		portdtest.Equal(t, "the writes", printed, writes{want})
	}
}
