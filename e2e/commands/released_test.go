package commands

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// The released version refuses avoidNodePorts, so it shows when apply sends that without need.
func TestApplySendsNumbersToAvoidOnlyWhereAPickCouldTakeThem(t *testing.T) {
	t.Parallel()
	m := portdtest.NewMember(t)
	m.Program = portdtest.Released(t)
	m.Restart()
	const (
		a = "- {kind: Service, name: a, ports: [{port: 80, nodePort: 30100}, {port: 81}]}\n"
		b = "- {kind: Service, name: b, ports: [{port: 80, nodePort: 30200}]}\n"
		c = "- {kind: Service, name: c, ports: [{port: 80, nodePort: 30300}]}\n"
	)
	for _, step := range []struct{ why, text string }{
		{"nothing is picked", b},
		{"b holds its number", a + b},
		{"a keeps its pick", a + b + c},
	} {
		path := filepath.Join(t.TempDir(), "f.yaml")
		portdtest.NoError(t, os.WriteFile(path, []byte(step.text), 0o600))
		if exit := portdtest.Run(t, "apply", "-f", path, "--addr", m.Addr); exit.Code != 0 {
			t.Errorf("%s, but apply failed: %s", step.why, exit.Stderr)
		}
	}
}
