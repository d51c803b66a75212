// Package portdtest runs the real portd binary for tests.
//
// Whatever it starts ends with the test. A data race or a panic in a child
// fails the test, and a failed test prints its children's logs. Functions that
// take a [testing.TB], and the methods of [Process] and [Member], belong on the
// test's goroutine; a [Client] is safe anywhere.
package portdtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	module      = "github.com/portd/portd"
	mainPackage = module + "/cmd/portd"
)

// Binary returns the path of portd, built once for the test binary, and with
// the race detector if that has it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// BinaryWithoutRace is [Binary] for a test of how much memory or CPU time portd takes.
func BinaryWithoutRace(t testing.TB) string {
	t.Helper()
	if !RaceEnabled() {
		return Binary(t)
	}
	// With the settings of make dist, whose compiled packages it can then use.
	path := filepath.Join(t.TempDir(), "portd")
	Must(outputOf("env", "CGO_ENABLED=0", "go", "build", "-C", Must(moduleRoot())(t), "-trimpath", "-pgo=off", "-ldflags=-w", "-o", path, mainPackage))(t)
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) {
	if built := os.Getenv("PORTDTEST_BINARY"); built != "" { // by make test, once for all packages
		return built, nil
	}
	path, err := Build(mainPackage)
	if err != nil {
		return "", err
	}
	return path, dependOnSources()
})

// Build builds a program of portd's module, with the race detector if the test has it, and returns its path.
func Build(pkg string) (string, error) {
	// Beside the test binary, go test removes it with no need for a TestMain.
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(self+".bin", filepath.Base(pkg))
	// With its profile, every package would be compiled a second time.
	_, err = Go("build", "-pgo=off", "-ldflags=-w", RaceFlag(), "-o", path, pkg)
	return path, err
}

// RaceFlag has the go tool build as it built the test, and so reuse what it compiled.
func RaceFlag() string { return fmt.Sprintf("-race=%t", RaceEnabled()) }

// RaceEnabled reports whether the test runs under the race detector.
func RaceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources keeps go test from reusing a cached pass after the daemon has
// changed: its cache knows only of files that the test process itself opened.
func dependOnSources() error {
	paths, err := Go("list", "-pgo=off", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}\n{{.Module.GoMod}}{{end}}", mainPackage)
	if err != nil {
		return err
	}
	for path := range strings.Lines(paths) {
		file, err := os.Open(strings.TrimSuffix(path, "\n"))
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Go runs the go tool in the root of portd's module, and returns its output.
// The modules e2e and bench/compare do not list all that portd needs to build.
func Go(args ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	return outputIn(root, "go", args...)
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	dir, err := outputOf("go", "list", "-m", "-f", "{{.Dir}}", module)
	return strings.TrimSpace(dir), err
})

func outputOf(program string, args ...string) (string, error) { return outputIn("", program, args...) }

func outputIn(dir, program string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	command := exec.Command(program, args...)
	command.Dir = dir
	command.Stdout, command.Stderr = &stdout, &stderr
	err := spawn(command)
	if err == nil {
		err = command.Wait()
	}
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return stdout.String(), nil
}

// Program returns the path of another program, which the test [Lacks] if it is not installed.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, "the program %s: %v", name, err)
	}
	return path
}

// Lacks skips a test for want of something that the machine does not have. Where
// CI=true it fails the test instead, as a skip there would go unnoticed.
func Lacks(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must have "+format, args...)
	}
	t.Skipf("this test needs "+format, args...) //nolint:forbidigo // this is the one place that skips
}
