//go:build !linux

package proctree

import "syscall"

// DieWithParent has no counterpart here, so the command outlives a kill -9 of its parent.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
