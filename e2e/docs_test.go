package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
	timeOrUID    = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ|"uid":"[-0-9a-f]{36}"`)
)

// splitExample parts a command, which goes on in lines that start with "> ", from its output.
func splitExample(example string) (command, output string) {
	command, output, _ = strings.Cut(example, "\n")
	for strings.HasPrefix(output, "> ") {
		var line string
		line, output, _ = strings.Cut(output[2:], "\n")
		command += "\n" + line
	}
	return command, output
}

// Each page is a session against a new cluster: its commands run in order, and
// must print what the page shows, times and uids aside.
func TestExamplesInTheManual(t *testing.T) {
	t.Parallel()
	bash := portdtest.Program(t, "bash")
	portdtest.Program(t, "curl")
	pages := append(portdtest.Must(filepath.Glob("../docs/*.md"))(t), "../README.md")

	for _, page := range pages {
		blocks := consoleBlock.FindAllStringSubmatch(string(portdtest.Must(os.ReadFile(page))(t)), -1)
		if len(blocks) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			member, dir := portdtest.Serve(t, "--name", "a"), t.TempDir()
			for _, block := range blocks {
				for _, example := range prompt.Split(block[1], -1)[1:] {
					line, want := splitExample(example)
					if strings.Contains(line, "jq ") {
						portdtest.Program(t, "jq")
					}
					command := exec.Command(bash, "-c", strings.ReplaceAll(line, "localhost:4770", member.Addr))
					command.Dir = dir
					command.Env = []string{"PATH=" + filepath.Dir(portdtest.Binary(t)) + ":" + os.Getenv("PATH"), "PORTD_ADDR=" + member.Addr}
					got, err := command.CombinedOutput()
					if timeOrUID.ReplaceAllString(string(got), "*") != timeOrUID.ReplaceAllString(want, "*") {
						t.Errorf("$ %s\nprinted (%v)\n%sbut the page shows\n%s", line, err, got, want)
					}
				}
			}
		})
	}
}
