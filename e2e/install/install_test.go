package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

const checkout = "../.."

func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	command := exec.Command(portdtest.Program(t, program), args...)
	command.Dir = dir
	// With its profile, portd and the standard library would be compiled once more.
	command.Env = append(os.Environ(), "GOFLAGS=-pgo=off")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
}

func allocates(t *testing.T, binary string) {
	t.Helper()
	addr := portdtest.Loopback(portdtest.ReservePort(t))
	start := func(args ...string) *portdtest.Process {
		return portdtest.Command{Program: binary, Args: args}.Start(t)
	}
	start("serve", "--listen", addr).WaitReadyAt(portdtest.NewClient(t, addr))
	portdtest.Equal(t, "the port", start("allocate", "-q", "--node", "n1", "--addr", addr).Wait().Stdout, "7000\n")
}

func TestThePackageInstallsAndAllocates(t *testing.T) {
	portdtest.Program(t, "dpkg-deb")
	dist, root := t.TempDir(), t.TempDir()
	run(t, checkout, "make", "dist", "DIST="+dist, "TARGETS=linux/"+runtime.GOARCH)
	run(t, dist, "sha256sum", "--check", "SHA256SUMS")
	portdtest.NoError(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg"), 0o700))
	plantAgents(t, root)
	run(t, dist, "dpkg", "--root="+root, "--log="+filepath.Join(root, "log"), "--force-not-root,script-chrootless,depends,bad-path", "--install", "portd-linux-"+runtime.GOARCH+".deb")

	for path, text := range map[string]string{
		"usr/share/bash-completion/completions/portd":    "__start_portd",
		"usr/share/zsh/vendor-completions/_portd":        "#compdef portd",
		"usr/share/fish/vendor_completions.d/portd.fish": "complete -c portd",
	} {
		portdtest.Contains(t, read(t, root, path), text)
	}
	binary := portdtest.Must(elf.Open(filepath.Join(root, "usr/bin/portd")))(t)
	defer binary.Close()
	portdtest.Equal(t, "it needs a loader", slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)
	allocates(t, filepath.Join(root, "usr/bin/portd"))

	checkOnlyTheSharedSetStays(t, root)
	checkSettings(t, root)
	runUnits(t, root)
	verifyUnits(t, root)
}

// It installs what is committed, and so finds a file that was never added.
func TestGoInstallFromAClone(t *testing.T) {
	if _, err := os.Stat(checkout + "/.git"); err != nil {
		portdtest.Lacks(t, "a git checkout: %v", err)
	}
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "--quiet", "file://"+portdtest.Must(filepath.Abs(checkout))(t), ".")
	if strings.Contains(string(portdtest.Must(os.ReadFile(filepath.Join(clone, "go.mod")))(t)), "\nreplace ") {
		t.Error("go.mod has a replace, which go install refuses in a module that it downloads")
	}
	// With the settings of make dist, whose compiled packages it can then use.
	run(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-trimpath", "./cmd/portd")
	allocates(t, filepath.Join(bin, "portd"))
}
