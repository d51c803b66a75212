package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

const module = "github.com/portd/portd/"

// layers lists the packages from the top down. Each may import only from the
// rows below its own. A package's subdirectories count as part of it.
var layers = [][]string{
	{"cmd/portd", "examples"},
	{"internal/cli"},
	{"internal/daemon", "internal/manifest", "internal/runner", "internal/agent", "internal/balancer", "internal/trial"},
	{"internal/httpapi"},
	{"internal/backup"},
	{"internal/founding", "internal/autoscale", "internal/service", "internal/auth", "internal/ui"},
	{"internal/serverset"},
	{"internal/placement"},
	{"internal/lease", "internal/member"},
	{"internal/object"},
	{"internal/cluster"},
	{"shard", "internal/peer"},
	{"raftfsm", "client", "internal/load", "internal/leasejson", "internal/datadir", "internal/launch"},
	{"bitmap", "api", "internal/beat", "internal/durable", "internal/textfile", "internal/version"},
}

// These stand outside the layers: they may import anything, and are not shipped.
const benchmarks, harness, endToEnd = "bench", "internal/portdtest", "internal/e2e"

// apiClients reach a cluster through its API alone.
var apiClients = []string{"examples", "internal/manifest", "internal/runner", "internal/agent", "internal/balancer", "internal/trial"}

func within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

// placeOf returns a package's row and its entry there, or -1.
func placeOf(path string) (row int, entry string) {
	for row, entries := range layers {
		for _, entry := range entries {
			if within(path, entry) {
				return row, entry
			}
		}
	}
	return -1, ""
}

func mayImport(from, to string) bool {
	fromRow, entry := placeOf(from)
	toRow, _ := placeOf(to)
	switch {
	case within(from, benchmarks):
		return true
	case within(from, harness, endToEnd):
		return toRow >= 0
	case within(to, entry):
		return true
	case within(from, apiClients...):
		return within(to, "client", "api", "internal/launch", "internal/load", "internal/durable", "internal/textfile")
	default:
		return toRow > fromRow
	}
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	t.Parallel()
	for _, pkg := range listPackages(t) {
		from := strings.TrimPrefix(pkg.ImportPath, module)
		if row, _ := placeOf(from); row < 0 && !within(from, benchmarks, harness, endToEnd) {
			t.Errorf("%s is in no layer; give it one", from)
			continue
		}
		for _, imported := range pkg.Imports {
			if to, ours := strings.CutPrefix(imported, module); ours && !mayImport(from, to) {
				t.Errorf("%s must not import %s", from, to)
			}
		}
		for _, imported := range slices.Concat(pkg.TestImports, pkg.XTestImports) {
			if within(imported, module+benchmarks) && !within(from, benchmarks) {
				t.Errorf("the tests of %s must not import %s", from, imported)
			}
		}
	}
}

type goPackage struct {
	ImportPath                         string
	Imports, TestImports, XTestImports []string
}

func listPackages(t *testing.T) (packages []goPackage) {
	t.Helper()
	// go test caches a pass until a file that this process has looked at changes.
	if err := fs.WalkDir(os.DirFS("../.."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	listing := must(portdtest.Go("list", "-pgo=off", "-json=ImportPath,Imports,TestImports,XTestImports", module+"..."))(t)
	for decoder := json.NewDecoder(strings.NewReader(listing)); decoder.More(); {
		var pkg goPackage
		if err := decoder.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	if len(packages) == 0 {
		t.Fatal("go list found no package")
	}
	return packages
}

// Package testing is not among them, because hashicorp/raft imports it.
func TestDaemonLinksNoTestTools(t *testing.T) {
	t.Parallel()
	for _, linked := range strings.Fields(must(portdtest.Go("list", "-pgo=off", "-deps", module+"cmd/portd"))(t)) {
		if within(linked,
			"net/http/httptest", module+harness, module+benchmarks,
			"pgregory.net/rapid", "github.com/google/go-cmp", "github.com/stretchr/testify", "github.com/anishathalye/porcupine",
			"go.etcd.io/etcd", "github.com/redis", "google.golang.org/grpc",
		) {
			t.Errorf("portd links %s", linked)
		}
	}
}
