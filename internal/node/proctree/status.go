package proctree

import "syscall"

// StatusOf returns an exit status as a shell would.
func StatusOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return StatusAfter(status.Signal())
	}
	return status.ExitStatus()
}

// StatusAfter returns the exit status of a command that a signal has ended.
func StatusAfter(signal syscall.Signal) int { return 128 + int(signal) }
