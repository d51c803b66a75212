package textfile

import (
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestDecode(t *testing.T) {
	for raw, want := range map[string]string{
		"":                              "",
		"a":                             "a",
		"caf\xe9":                       "caf\xe9",
		"\uFEFFcaf\xe9":                 "caf\xe9",
		"\uFEFF":                        "",
		"\uFEFFé\r\n":                   "é\r\n",
		"\uFEFFa\n\uFEFFb":              "a\nb",
		"\xff\xfea\x00\x3d\xd8\x00\xde": "a😀",
		"\xfe\xff\x00a\x00\xe9":         "aé",
		"\xff\xfea\x00b":                "a\uFFFD",
		"\xff\xfea\x00\x3d\xd8":         "a\uFFFD",
	} {
		portdtest.Equal(t, raw, string(Decode([]byte(raw))), want)
	}
}

func TestTextWithoutAMarkIsNotCopied(t *testing.T) {
	body := []byte(`{"node": "n1", "labels": {"city": "Malmö"}}`)
	portdtest.Equal(t, "the allocations", testing.AllocsPerRun(10, func() { Decode(body) }), 0)
}

func TestReadHasALimit(t *testing.T) {
	const limit = 1 << 20
	text := strings.Repeat("a", limit)
	portdtest.Equal(t, "the length", len(portdtest.Must(Read("f", strings.NewReader(text), limit))(t)), limit)
	portdtest.Fails(t, portdtest.ErrorOf(Read("f", strings.NewReader(text+"a"), limit)), nil, "f is over the limit of 1 MiB")
}
