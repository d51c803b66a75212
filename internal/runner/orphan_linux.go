package runner

import "syscall"

// dieWithParent covers kill -9. Nothing renews the lease after it, and the
// command must be off its ports before they go to someone else.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
