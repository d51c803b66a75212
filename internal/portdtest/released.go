package portdtest

import (
	"archive/zip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// ReleasedCommit is the last release, with which today's members must be able to share a cluster.
const ReleasedCommit = "86f7c7404d493bf103751fc52feca81e9c337ff5"

var errNoHistory = errors.New("git and a clone with its full history, to build the released version")

// Released returns the path of the released portd, built without the race detector.
// It stays in the user's cache directory, so all packages and runs share one build.
// Without git or that commit the test is skipped, except where CI=true.
func Released(t testing.TB) string {
	t.Helper()
	path, err := releasedOnce()
	if errors.Is(err, errNoHistory) {
		Lacks(t, "%v", err)
	}
	NoError(t, err)
	return path
}

var releasedOnce = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	name := strings.Join([]string{ReleasedCommit, runtime.GOOS, runtime.GOARCH}, "-")
	return buildCommit(ReleasedCommit, filepath.Join(cache, "portdtest", name))
})

// buildCommit returns the path of a commit's portd in dir, and builds it if it is missing.
func buildCommit(commit, dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// Other test processes wait here. The kernel drops the lock if this one dies.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "portd")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}

	source := filepath.Join(dir, "source")
	if err := os.RemoveAll(source); err != nil { // left by a build that was interrupted
		return "", err
	}
	if err := exportCommit(commit, source); err != nil {
		return "", err
	}
	// The binary gets its name last, so that a half-written one is never used.
	built := filepath.Join(source, "portd")
	if _, err := Go("build", "-C", source, "-race=false", "-pgo=off", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", built, mainPackage); err != nil {
		return "", err
	}
	return path, errors.Join(os.Rename(built, path), os.RemoveAll(source))
}

// exportCommit writes the files of a commit to a new directory.
func exportCommit(commit, dir string) error {
	root, err := outputOf("git", "rev-parse", "--show-toplevel")
	if err != nil {
		return fmt.Errorf("%w: %w", errNoHistory, err)
	}
	archive, err := outputOf("git", "-C", strings.TrimSpace(root), "archive", "--format=zip", "-0", commit)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoHistory, err)
	}
	files, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}
