package proctree

import "syscall"

// DieWithParent returns attributes that make Linux kill a command when its parent dies, so that
// it leaves its ports before they are granted again. The parent is the thread that forked, so
// the caller must lock that thread until the command ends.
func DieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
