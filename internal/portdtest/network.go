package portdtest

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// outerNetwork is a variable that names the network namespace which a test has left.
const outerNetwork = "OUTER_NETWORK"

// InOwnNetwork reports whether this process is in a network namespace that was made for the test.
// There it has only loopback, every port is free, and it may change addresses and firewall rules.
// If not, InOwnNetwork has run the test again in such a namespace, in parallel with other tests, and the caller must return.
func InOwnNetwork(t *testing.T) bool {
	t.Helper()
	ip, unshare := Program(t, "ip"), Program(t, "unshare")
	present := Must(os.Readlink("/proc/self/ns/net"))(t)
	if outer := os.Getenv(outerNetwork); outer != "" && outer != present {
		Must(outputOf(ip, "link", "set", "lo", "up"))(t)
		return true
	}

	t.Parallel()
	flags := []string{"--net"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	if _, err := outputOf(unshare, append(flags, "true")...); err != nil {
		Lacks(t, "a network namespace: %v", err)
	}
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	again := Command{
		Program: unshare,
		Args:    append(flags, Must(os.Executable())(t), "-test.v", "-test.run", only),
		Env:     []string{outerNetwork + "=" + present, "PORTDTEST_BINARY=" + Binary(t)},
		Dir:     ".",
	}.Start(t)
	<-again.exited // the test bounds its own waits
	exit := again.Wait()
	t.Log(exit.Stdout)
	switch {
	case strings.Contains(exit.Stdout, "--- SKIP: "+t.Name()):
		Lacks(t, "what the lines above say")
	case exit.Code != 0 || !strings.Contains(exit.Stdout, "--- PASS: "+t.Name()):
		t.Errorf("the test did not pass in its network namespace, and exited with %d", exit.Code)
	}
	return false
}
