package fleetagent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestExamples(t *testing.T) {
	hook := portdtest.Loopback(portdtest.ReservePort(t))
	f := newFleet(t, "--webhook-allow", hook)
	programs, manifests := must(buildExamples())(t), must(filepath.Abs("../../examples"))(t)
	f.portd("apply", "-f", filepath.Join(manifests, "lobby.yaml"))
	f.agentOf([]string{filepath.Join(programs, "gameserver")}, "--agones-sdk")
	f.await(lobby, 3, api.ServerReady)

	match := f.claim()
	for _, player := range []string{"a", "b", "c", "d"} {
		say(t, match, "JOIN "+player)
	}
	portdtest.Contains(t, say(t, match, "JOIN e"), "refused: ", "room for 0")
	portdtest.Equal(t, "the answer to one who leaves", say(t, match, "LEAVE b"), "playing: a, c, d")
	// The SDK answers the game by itself if portd is slow.
	f.awaitServer(match, "told who plays", func(s api.Server) bool { return slices.Equal(s.Lists["players"].Values, []string{"a", "c", "d"}) })
	portdtest.Contains(t, f.portd("get", "server", match.Name), "3/4", "a,c,d")
	f.await(lobby, 3, api.ServerReady)

	portdtest.Command{Program: filepath.Join(programs, "webhook"), Args: []string{"-listen", hook}}.Start(t)
	manifest := strings.ReplaceAll(string(must(os.ReadFile(filepath.Join(manifests, "webhook.yaml")))(t)), "127.0.0.1:8000", hook)
	portdtest.NoError(t, os.WriteFile(filepath.Join(f.dir, "webhook.yaml"), []byte(manifest), 0o600))
	f.portd("apply", "-f", "webhook.yaml")
	f.await(lobby, 2, api.ServerReady)

	portdtest.Equal(t, "the answer to the end", say(t, match, "END"), "game over")
	f.awaitGone(match)
}
