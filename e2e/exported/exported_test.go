package exported

import (
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

var add = flag.Bool("add", false, "add what is newly exported to api.txt")

// What bitmap, raftfsm and shard export may change freely.
var public = []string{"api", "client"}

func TestTheExportedAPIHasOnlyGrown(t *testing.T) {
	var present []string
	for _, name := range public {
		present = append(present, describe(load(t, "github.com/portd/portd/"+name))...)
	}
	promised := slices.Collect(strings.Lines(string(portdtest.Must(os.ReadFile("api.txt"))(t))))
	if *add {
		promised = slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, present))))
		portdtest.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(promised, "")), 0o600))
	}
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("programs may rely on this, and it has changed or gone: %s", line)
		}
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("this is new; if it is to stay for good, run the test with -args -add: %s", line)
		}
	}
}

func load(t *testing.T, path string) *types.Package {
	return portdtest.Must(importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := portdtest.Go("list", portdtest.RaceFlag(), "-export", "-f", "{{.Export}}", path)
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(file))
	}).Import(path))(t)
}

// parameterName matches the name before a type in a signature, which no caller depends on.
var parameterName = regexp.MustCompile(`(\(|, )[a-z_]\w* `)

func describe(p *types.Package) (lines []string) {
	say := func(what string, of types.Type) {
		text := types.TypeString(of, (*types.Package).Name)
		lines = append(lines, p.Name()+"."+what+" "+parameterName.ReplaceAllString(text, "$1")+"\n")
	}
	for _, name := range p.Scope().Names() {
		object := p.Scope().Lookup(name)
		named, isNamed := object.Type().(*types.Named)
		if !object.Exported() {
			continue
		}
		if _, isType := object.(*types.TypeName); !isType || !isNamed {
			say(name, object.Type())
			continue
		}
		if structure, ok := named.Underlying().(*types.Struct); ok {
			say(name+" is", types.NewStruct(nil, nil))
			for field := range structure.Fields() {
				if field.Exported() {
					say(name+"."+field.Name(), field.Type())
				}
			}
		} else {
			say(name+" is", named.Underlying())
		}
		onValue := types.NewMethodSet(named)
		for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
			if m := method.Obj(); m.Exported() {
				if say("(*"+name+")."+m.Name(), m.Type()); onValue.Lookup(p, m.Name()) != nil {
					say(name+"."+m.Name(), m.Type())
				}
			}
		}
	}
	return lines
}
