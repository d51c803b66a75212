package auth

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func load(t *testing.T, tokens string, log io.Writer) (*Secrets, error) {
	path := filepath.Join(t.TempDir(), "tokens")
	portdtest.NoError(t, os.WriteFile(path, []byte(tokens), 0o600))
	return Load(Files{Tokens: path}, slog.New(slog.NewTextHandler(log, nil)))
}

func TestAShortTokenGetsAWarning(t *testing.T) {
	// A lone quote at either end is part of a token.
	const long = "'123456789abcdef admin\n0123456789abcde\" read\n"
	var log strings.Builder
	portdtest.Must(load(t, long, &log))(t)
	portdtest.Equal(t, "the log", log.String(), "")

	secrets := portdtest.Must(load(t, long+"hunter2 app\nx read", &log))(t)
	portdtest.Equal(t, "the tokens", len(secrets.Tokens()), 4)
	portdtest.Contains(t, log.String(), "level=WARN", "short", "line=3 shortTokens=2")
	portdtest.Equal(t, "whether the log has the token", strings.Contains(log.String(), "hunter2"), false)
}

func TestATokenFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := portdtest.Must(load(t, "Se#cret admin\nother agent eu-*\n", io.Discard))(t).Tokens()
	portdtest.Equal(t, "the agent", want.Find([]byte("other")), &Bearer{Role: Agent, Nodes: "eu-*"})
	portdtest.Equal(t, "a token in another case", want.Find([]byte("se#cret")), nil)
	for name, text := range map[string]string{
		"CRLF and a BOM":  "\uFEFFSe#cret admin\r\nother agent eu-*\r\n",
		"joined with cat": "\uFEFFSe#cret admin\n\uFEFFother agent eu-*",
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split("Se#cret admin\r\nother agent eu-*", ""), "\x00") + "\x00",
		"CR":              "Se#cret admin\rother agent eu-*",
		"comments":        "# tokens\n\n  Se#cret admin # root\n#x read\nother agent eu-* #EU\n",
		"case and blanks": "Se#cret\tADMIN \n\n\nother\u00a0Agent  EU-*",
		"a line twice":    "Se#cret admin\nother agent eu-*\nSe#cret admin\n",
	} {
		portdtest.Equal(t, name, portdtest.Must(load(t, text, io.Discard))(t).Tokens(), want)
	}
}

func TestABadTokenFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for text, cause := range map[string]string{
		"# none\n":                    "no token",
		"hunter2":                     "line 1: write TOKEN ROLE",
		"\nadmin hunter2":             "line 2: the second word must be a role",
		"a agent x hunter2":           "write TOKEN ROLE",
		"a read hunter2":              "only the role agent",
		"a agent [hunter2":            "the glob",
		`a agent "hunter2"`:           "without quotes",
		"hunter2é read":               "printable ASCII",
		"hunter2 anybody":             "must be a role",
		"hunter2 read\nhunter2 admin": "line 2: an earlier line",
		"h\x00u\x00 \x00r\x00":        "UTF-8",
		`"hunter2" admin`:             "line 1: quotes",
		`'hunter2' admin`:             "quotes",
		"“hunter2” admin":             "quotes",
		`"hunter2 admin"`:             "quotes",
		`"hunter2 x" admin`:           "quotes",
		`hunter2 "admin"`:             "quotes",
	} {
		_, err := load(t, text, io.Discard)
		if portdtest.Fails(t, err, nil, cause); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}
