package agones

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestDevRunsOneMatch(t *testing.T) {
	t.Parallel()
	portdtest.Program(t, "curl")
	const fleet = `{apiVersion: agones.dev/v1, kind: Fleet, metadata: {name: duel}, spec: {replicas: 50, template: {spec: {
	  ports: [{name: game, containerPort: 7654}], counters: {rooms: {capacity: 3}}, template: {spec: {containers: [{name: game, image: "duel:1"}]}}}}}}`
	const script = `sdk=localhost:$AGONES_SDK_HTTP_PORT
		trap 'exit 7' TERM
		echo "build {build} on {game}"
		curl -s -o /dev/null -X PATCH -d '{"countDiff":4}' $sdk/v1beta1/counters/rooms
		curl -s -o /dev/null -d {} $sdk/ready
		"$BINARY" claim duel --wait 1m -q
		until curl -s $sdk/gameserver | grep -q Allocated; do sleep 0.1; done
		curl -s -o /dev/null -d {} $sdk/shutdown
		while sleep 0.1; do :; done`
	dir, scratch := t.TempDir(), t.TempDir()
	portdtest.NoError(t, os.WriteFile(filepath.Join(dir, "fleet.yaml"), []byte(strings.ReplaceAll(fleet, "\t", "")), 0o600))
	exit := portdtest.Command{
		Args: []string{"dev", "-f", "fleet.yaml", "--sdk-grpc-port", "0", "--sdk-http-port", "0", "--", "sh", "-c", script},
		Env:  []string{"BINARY=" + portdtest.Binary(t), "TMPDIR=" + scratch}, Dir: dir,
	}.Start(t).Wait()

	portdtest.Equal(t, "the status", exit.Code, 7)
	portdtest.Contains(t, exit.Stdout, "portd: state: Starting\n", "build 1 on 7000\n", `portd: call: UpdateCounter {`, "was refused: ",
		"portd: call: Ready\n", "127.0.0.1:7000\n", "portd: state: Allocated\n", "portd: call: Shutdown\n", "portd: state: Shutdown\n")
	if before, _, _ := strings.Cut(exit.Stdout, "call: Ready"); strings.Contains(before, "state: Ready") {
		t.Errorf("a state is printed before the call that led to it:\n%s", exit.Stdout)
	}
	portdtest.Equal(t, "what is left of the member's data", len(must(os.ReadDir(scratch))(t)), 0)
}

func TestDevNamesAPortInUse(t *testing.T) {
	t.Parallel()
	exit := portdtest.Run(t, "dev", "--sdk-grpc-port", "0", "--sdk-http-port", fmt.Sprint(portdtest.Serve(t).Port), "--", "true")
	portdtest.Equal(t, "the status", exit.Code, 125)
	portdtest.Contains(t, exit.Stderr, "cannot serve the SDK", "--sdk-http-port")
}
