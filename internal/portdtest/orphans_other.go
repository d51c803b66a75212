//go:build !linux

package portdtest

import "os/exec"

func dieWithParent(*exec.Cmd) {}
