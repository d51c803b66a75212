package formats

import (
	"archive/zip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

var write = flag.String("write", "", "have the released portd write the missing archives of this `format`")

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 2) }

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// call sends a request that must succeed.
func call[A any](t *testing.T, m *portdtest.Member, method, path, body string) A {
	t.Helper()
	return must(portdtest.Call[A](m.Client, method, path, body))(t)
}

func send(t *testing.T, m *portdtest.Member, requests ...[3]string) {
	t.Helper()
	for _, request := range requests {
		call[struct{}](t, m, request[0], request[1], request[2])
	}
}

// writeArchive adds testdata/KIND/FORMAT.zip if the flag asks for it. fill puts the state in a
// released member, and may add files to the archive's directory.
func writeArchive(t *testing.T, kind string, fill func(m *portdtest.Member, dir string)) {
	path := filepath.Join("testdata", kind, *write+".zip")
	if _, err := os.Stat(path); *write == "" || err == nil {
		return
	}
	dir := t.TempDir()
	m := portdtest.NewMember(t, "--name", "a", "--shards", "2")
	m.Program, m.DataDir = portdtest.Released(t), filepath.Join(dir, "data")
	m.Restart()
	fill(m, dir)
	backup := must(m.Send("GET", "/v1/cluster/snapshot", ""))(t)
	m.Kill() // which leaves entries in the journals
	portdtest.NoError(t, errors.Join(backup.Err(), os.WriteFile(filepath.Join(dir, "backup"), []byte(backup.Body), 0o600)))

	file := must(os.Create(path))(t)
	archive := zip.NewWriter(file)
	portdtest.NoError(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
}

// archive is an unpacked archive, and a member that is to run on its data directory or its backup.
type archive struct {
	dir      string
	restored bool
	member   *portdtest.Member
}

// forEachArchive runs a test on the data directory, and on the restored backup, of each archive of a kind.
func forEachArchive(t *testing.T, kind string, test func(*testing.T, archive)) {
	paths := must(filepath.Glob(filepath.Join("testdata", kind, "*.zip")))(t)
	if len(paths) == 0 {
		t.Fatal("there is no archive")
	}
	for _, path := range paths {
		for _, source := range []string{"data", "backup"} {
			t.Run(filepath.Base(path)+"/"+source, func(t *testing.T) {
				t.Parallel()
				a := archive{dir: t.TempDir(), restored: source == "backup", member: portdtest.NewMember(t)}
				files := must(zip.OpenReader(path))(t)
				portdtest.NoError(t, errors.Join(os.CopyFS(a.dir, files), files.Close()))
				if a.restored {
					run(t, "snapshot", "restore", filepath.Join(a.dir, "backup"), "--data-dir", a.member.DataDir)
				} else {
					a.member.DataDir = filepath.Join(a.dir, "data")
				}
				test(t, a)
			})
		}
	}
}

func run(t *testing.T, args ...string) {
	t.Helper()
	if exit := portdtest.Run(t, args...); exit.Code != 0 {
		t.Fatalf("portd %v: %+v", args, exit)
	}
}
