//go:build unix && !linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// childAttributes keeps the terminal's interrupt from reaching a server before
// the lab stops it.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// checkRealDisk trusts any directory that exists: only Linux commonly keeps
// temporary files in memory.
func checkRealDisk(dir string) error {
	_, err := os.Stat(dir)
	return err
}

func cpuModel() string {
	model, err := exec.Command("sysctl", "-n", "machdep.cpu.brand_string").Output()
	if err != nil {
		return "unknown CPU"
	}
	return strings.TrimSpace(string(model))
}

func osName() string { return runtime.GOOS }

func processCPUTime(int) (time.Duration, error) {
	return 0, fmt.Errorf("read a process's CPU time: %w", errors.ErrUnsupported)
}

func processOwnMemory(int) (int, error) {
	return 0, fmt.Errorf("read a process's own memory: %w", errors.ErrUnsupported)
}
