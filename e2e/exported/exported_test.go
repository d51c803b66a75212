package exported

import (
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

const module = "github.com/portd/portd/"

var add = flag.Bool("add", false, "add what is newly exported to api.txt")

func TestThePromisedAPIHasOnlyGrown(t *testing.T) {
	imports := newImporter()
	api, client := portdtest.Must(imports.Import(module+"api"))(t), portdtest.Must(imports.Import(module+"client"))(t)
	s := surface{api: api, seen: map[types.Object]bool{}}
	for _, name := range client.Scope().Names() {
		s.add(client.Scope().Lookup(name))
	}
	for _, mention := range mentions(t) {
		s.addMention(t, mention)
	}

	promised := slices.Collect(strings.Lines(string(portdtest.Must(os.ReadFile("api.txt"))(t))))
	if *add {
		promised = slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, s.lines))))
		portdtest.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(promised, "")), 0o600))
	}
	for _, line := range s.lines {
		if !slices.Contains(promised, line) {
			t.Errorf("this is new; if it is to stay for good, run the test with -args -add: %s", line)
		}
	}

	// A promise holds even if the manual no longer shows the name.
	for _, name := range api.Scope().Names() {
		s.add(api.Scope().Lookup(name))
		s.addMethods(api.Scope().Lookup(name), token.IsExported)
	}
	for _, line := range promised {
		if !slices.Contains(s.lines, line) {
			t.Errorf("programs may rely on this, and it has changed or gone: %s", line)
		}
	}
}

func newImporter() types.Importer {
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := portdtest.Go("list", portdtest.RaceFlag(), "-export", "-f", "{{.Export}}", path)
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(file))
	})
}

// A mention is a name of package api, perhaps with one of its methods.
type mention struct{ file, name, method string }

var (
	anyName    = regexp.MustCompile(`\bapi\.([A-Z]\w*)(?:\.([A-Z]\w*))?`)
	linkedName = regexp.MustCompile(`\[\*?` + anyName.String() + `\]`)
)

// mentions returns the names in the manual, in the examples, and in the links of client's comments.
func mentions(t *testing.T) (found []mention) {
	for glob, pattern := range map[string]*regexp.Regexp{
		"README.md": anyName, "docs/*.md": anyName, "examples/*/*.go": anyName, "client/*.go": linkedName,
	} {
		for _, file := range portdtest.Must(filepath.Glob("../../" + glob))(t) {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, match := range pattern.FindAllStringSubmatch(string(portdtest.Must(os.ReadFile(file))(t)), -1) {
				found = append(found, mention{file, match[1], match[2]})
			}
		}
	}
	return found
}
