//go:build !linux

package runner

import "syscall"

// dieWithParent has no counterpart here, so the command outlives a kill -9.
func dieWithParent() *syscall.SysProcAttr { return nil }
