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

const teeworlds = "/usr/games/teeworlds-server"

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// tokenBlock is the token file of a page whose member has one.
	tokenBlock = regexp.MustCompile("(?s)```text\n(# tokens\n.*?)```")
	prompt     = regexp.MustCompile(`(?m)^\$ `)
	// varying are a time, a uid, the random part of a server's name, and a table's column of ages.
	varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ|"uid":"[-0-9a-f]{36}"|\barena-[a-z2-7]{10}\b|\b(AGE|\d+[sm])  +`)
	// elisions turns "..." into a pattern: for any lines if it is a line of its own, or else for any text in its line.
	elisions = strings.NewReplacer("\n"+`\.\.\.`+"\n", `\n(.*\n)*`, `\.\.\.`, `.*`)
)

// isAsShown reports whether a command has printed what its page shows.
func isAsShown(printed, shown string) bool {
	pattern := elisions.Replace(regexp.QuoteMeta("\n" + varying.ReplaceAllString(shown, "*")))
	return regexp.MustCompile("^" + pattern + "$").MatchString("\n" + varying.ReplaceAllString(printed, "*"))
}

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
// must print what the page shows, but for what varies.
func TestExamplesInTheManual(t *testing.T) {
	t.Parallel()
	bash := portdtest.Program(t, "bash")
	portdtest.Program(t, "curl")
	pages := append(portdtest.Must(filepath.Glob("../docs/*.md"))(t), "../README.md")

	for _, page := range pages {
		text := string(portdtest.Must(os.ReadFile(page))(t))
		blocks := consoleBlock.FindAllStringSubmatch(text, -1)
		if len(blocks) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			hasGame := strings.Contains(text, teeworlds)
			if hasGame {
				portdtest.Program(t, teeworlds)
			}
			// A server binds the ports that the page shows, and the game must reach no master server.
			if (hasGame || strings.Contains(text, "http.server")) && !portdtest.InOwnNetwork(t) {
				return
			}
			t.Parallel()
			allocator := portdtest.Loopback(portdtest.ReservePort(t))
			flags, dir := []string{"--name", "a", "--allocator-listen", allocator}, t.TempDir()
			if tokens := tokenBlock.FindStringSubmatch(text); tokens != nil {
				file := filepath.Join(dir, "tokens")
				portdtest.NoError(t, os.WriteFile(file, []byte(tokens[1]), 0o600))
				flags = append(flags, "--token-file", file)
			}
			member := portdtest.Serve(t, flags...)
			addresses := strings.NewReplacer("localhost:4770", member.Addr, "localhost:4443", allocator)
			for _, block := range blocks {
				for _, example := range prompt.Split(block[1], -1)[1:] {
					line, want := splitExample(example)
					if strings.Contains(line, "jq ") {
						portdtest.Program(t, "jq")
					}
					command := exec.Command(bash, "-c", addresses.Replace(line))
					command.Dir = dir
					command.Env = []string{"PATH=" + filepath.Dir(portdtest.Binary(t)) + ":" + os.Getenv("PATH"), "PORTD_ADDR=" + member.Addr}
					got, err := command.CombinedOutput()
					if !isAsShown(string(got), want) {
						t.Errorf("$ %s\nprinted (%v)\n%sbut the page shows\n%s", line, err, got, want)
					}
				}
			}
		})
	}
}
