//go:build !linux

package nftables

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("the nftables provider needs Linux; choose --provider nginx or exec")

type kernel struct{}

func openKernel() (*kernel, error)                { return nil, errNotLinux }
func (*kernel) close() error                      { return errNotLinux }
func (*kernel) generation() (uint32, error)       { return 0, errNotLinux }
func (*kernel) deleteFlows(func(flow) bool) error { return errNotLinux }
func childAttributes() *syscall.SysProcAttr       { return nil }
