package launch

import "syscall"

// DieWithParent returns the attributes of a command that a kill -9 of its parent
// takes along, so that it is off its ports before they go to someone else. To
// Linux the parent is the thread that forked, so that one must last.
func DieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
