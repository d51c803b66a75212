package cli

import "golang.org/x/sys/unix"

// hideEnvironment keeps the user's other processes, such as those that this one
// starts, from reading in /proc the environment that it began with.
func hideEnvironment() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) } // cannot fail with these arguments
