package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// The kernel ends a command that passes 384 MiB of data or 5 s of CPU time.
func TestACostlyManifestGetsAQuickAndShortRefusal(t *testing.T) {
	t.Parallel()
	caps := fmt.Sprintf("ulimit -d %d; ulimit -t 5; ", 384<<10)
	binary := portdtest.BinaryWithoutRace(t) // the detector needs many times as much of both
	const node = "kind: Node\nname: n\n"
	repeated, long := "{"+strings.Repeat("a: 1, ", 4200)+"}", strings.Repeat("a", 1<<20)
	bomb := "a0: &a0 {a: 1}\n"
	for level := 1; level < 10; level++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", level, strings.Repeat(fmt.Sprintf("*a%d, ", level-1), 9))
	}
	for name, c := range map[string]struct{ text, says string }{
		"repeated keys, merged":  {node + "<<: " + repeated, `repeats the key "a"`},
		"repeated keys in a key": {node + "? " + repeated + "\n: 1", "an object as a key"},
		"merges of merges":       {node + bomb, "with its aliases expanded"},
		"a merge of itself":      {node + "labels: &a {<<: *a}", "nested too deeply"},
		"CR line ends":           {strings.Repeat("a:\r", 5<<20), "over the limit of 2000000 values"},
		"NEL line ends":          {strings.Repeat("-\u0085", 5<<20), "over the limit of 2000000 values"},
		"UTF-16":                 {"\xff\xfe" + strings.Repeat("-\x00 \x00", 3<<20), "over the limit of 2000000 values"},
		"UTF-16 after a mark":    {"\uFEFF\xff\xfe" + strings.Repeat("-\x00 \x00", 3<<20), "not UTF-8 text at line 1"},
		"nested keys":            {strings.Repeat(strings.Repeat("? ", 5000)+"\n", 1500), "over the limit of 2000000 values"},
		"comments":               {strings.Repeat("a: #\n", 900_000), "over the limit of 2000000 values"},
		"a list of scalars":      {"[" + strings.Repeat("1,", 1_999_000) + "1]", "hardly a key"},
		"JSON strings in a row":  {strings.Repeat(`""`, 7<<20), "document 2"},
		"JSON nulls in a row":    {"{}" + strings.Repeat("null", 3<<20), "document 2"},
		"a shorter one":          {strings.Repeat("- a\n", 100_000), "Only the first 20 mistakes"},
		"items that are scalars": {"kind: List\nitems:\n" + strings.Repeat("- a\n", 100_000), "Only the first 20 mistakes"},
		"deep nesting":           {strings.Repeat("{a: ", 200_000), "max depth"},
		"a long tag, often used": {"%TAG !e! " + long + "\n---\n" + strings.Repeat("- !e!a 1\n", 5000), "%TAG"},
		"a long kind of list":    {"kind: " + long + "List\nitems:\n" + strings.Repeat("- {}\n", 5000), "kind has more than 1024 bytes"},
		"a long key":             {node + "? " + long + "\n: 1", "a key of more than 1024 bytes"},
		"a long value":           {"kind: Range\ncooldown: " + long, "cooldown is not valid"},
		"a long alias":           {"*" + long, "unknown anchor"},
	} {
		path := filepath.Join(t.TempDir(), "f.yaml")
		portdtest.NoError(t, os.WriteFile(path, []byte(c.text), 0o600))
		// Threads' stacks count as data, so their number must not follow the machine's cores.
		exit := portdtest.Command{Program: portdtest.Program(t, "sh"), Env: []string{"GOMAXPROCS=2"}, Args: []string{
			"-c", caps + `exec "$@"`, "sh", binary, "apply", "-f", path, "--addr", portdtest.Loopback(portdtest.ReservePort(t)),
		}}.Start(t).Wait()
		if exit.Code != 1 || len(exit.Stderr) > 8<<10 || !strings.Contains(exit.Stderr, c.says) {
			t.Errorf("%s: got status %d and %d bytes, want a short refusal with %q: %.300s", name, exit.Code, len(exit.Stderr), c.says, exit.Stderr)
		}
	}
}
