package auth

import (
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestATokenFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := portdtest.Must(ParseTokens("Se#cret admin\nother agent eu-*\n"))(t)
	portdtest.Equal(t, "the agent", want.Find([]byte("other")), &Bearer{Role: Agent, Nodes: "eu-*"})
	portdtest.Equal(t, "a token in another case", want.Find([]byte("se#cret")), nil)
	for name, text := range map[string]string{
		"CRLF and a BOM":  "\uFEFFSe#cret admin\r\nother agent eu-*\r\n",
		"CR":              "Se#cret admin\rother agent eu-*",
		"comments":        "# tokens\n\n  Se#cret admin # root\n#x read\nother agent eu-* #EU\n",
		"case and blanks": "Se#cret\tADMIN \n\n\nother\u00a0Agent  EU-*",
		"a line twice":    "Se#cret admin\nother agent eu-*\nSe#cret admin\n",
	} {
		portdtest.Equal(t, name, portdtest.Must(ParseTokens(text))(t), want)
	}
}

func TestABadTokenFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for text, cause := range map[string]string{
		"# none\n":                     "no token",
		"hunter2":                      "line 1: write TOKEN ROLE",
		"\nadmin hunter2":              "line 2: the second word must be a role",
		"a agent x hunter2":            "write TOKEN ROLE",
		"a read hunter2":               "only the role agent",
		"a agent [hunter2":             "the glob",
		`a agent "hunter2"`:            "without quotes",
		"hunter2é read":                "printable ASCII",
		"hunter2 anybody":              "must be a role",
		"hunter2 read\nhunter2 admin":  "line 2: an earlier line",
		"\xff\xfeh\x00u\x00 \x00r\x00": "UTF-16",
	} {
		_, err := ParseTokens(text)
		if portdtest.Fails(t, err, nil, cause); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}
