//go:build !linux

package cgroup

import "os/exec"

// Start starts the command, as a group is always empty here.
func (Group) Start(command *exec.Cmd) error { return command.Start() }
