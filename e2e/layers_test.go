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

// leaves stand beside the groups. Any package under internal may import them.
var leaves = []string{
	"internal/address", "internal/durable", "internal/partition", "internal/rawsocket", "internal/retry",
	"internal/textfile", "internal/tick", "internal/version", "internal/wakeup",
}

// allowed has, for each part of the tree, the other parts that it may import.
var allowed = map[string][]string{
	"cmd/portd":          {"internal/cli"},
	"internal/cli":       {"internal/server", "internal/fleet/autoscale/schedule", "internal/core", "internal/node", "client", "api"},
	"internal/server":    {"internal/fleet", "internal/core", "internal/apijson", "internal/agones", "shard", "raftfsm", "bitmap", "api"},
	"internal/fleet":     {"internal/core", "internal/apijson", "shard", "raftfsm", "bitmap", "api"},
	"internal/core":      {"shard", "raftfsm", "bitmap", "api"},
	"internal/node":      {"internal/agones", "client", "api"},
	"internal/agones":    {"api"},
	"internal/apijson":   {"api"},
	"internal/portdtest": {"api"},
	"examples":           {"client", "api"},
	"shard":              {"raftfsm", "api"},
	"raftfsm":            {"bitmap", "api"},
	"client":             {"api"},
	"bitmap":             {},
	"api":                {},
}

// These are not shipped, and may import anything.
const benchmarks, harness, endToEnd = "bench", "internal/portdtest", "e2e"

func within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

// mayImport reports whether one package may import another, and whether the first has a place in the tree at all.
func mayImport(from, to string) (may, placed bool) {
	if within(from, benchmarks, endToEnd) {
		return true, true
	}
	if within(from, leaves...) {
		return within(to, leaves...), true
	}
	for part, others := range allowed {
		if within(from, part) {
			return within(to, part) || within(to, others...) || within(to, leaves...) && part != "examples", true
		}
	}
	return false, false
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	t.Parallel()
	for _, pkg := range listPackages(t) {
		from := strings.TrimPrefix(pkg.ImportPath, module)
		if _, placed := mayImport(from, from); !placed {
			t.Errorf("%s is in no group; move it into one", from)
			continue
		}
		for _, imported := range pkg.Imports {
			to, ours := strings.CutPrefix(imported, module)
			if may, _ := mayImport(from, to); ours && !may {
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
	if err := fs.WalkDir(os.DirFS(".."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	var listing string
	for _, dir := range []string{".", endToEnd} {
		listing += must(portdtest.Go("list", "-C", dir, "-pgo=off", "-json=ImportPath,Imports,TestImports,XTestImports", "./..."))(t)
	}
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
	for _, linked := range linkedBy(t, "cmd/portd") {
		if within(linked,
			"net/http/httptest", module+harness, module+benchmarks,
			"pgregory.net/rapid", "github.com/google/go-cmp", "github.com/stretchr/testify", "github.com/anishathalye/porcupine",
			"go.etcd.io/etcd", "github.com/redis", "google.golang.org/grpc",
		) {
			t.Errorf("portd links %s", linked)
		}
	}
}

// Users' programs link what client does. Only a member and portd apply evaluate schedules.
func TestClientLinksNeitherCronNorZones(t *testing.T) {
	t.Parallel()
	for _, heavy := range []string{"github.com/netresearch/go-cron", "time/tzdata"} {
		portdtest.Equal(t, "portd links "+heavy, slices.Contains(linkedBy(t, "cmd/portd"), heavy), true)
		portdtest.Equal(t, "client links "+heavy, slices.Contains(linkedBy(t, "client"), heavy), false)
	}
}

func linkedBy(t *testing.T, pkg string) []string {
	t.Helper()
	return strings.Fields(must(portdtest.Go("list", "-pgo=off", "-deps", module+pkg))(t))
}
