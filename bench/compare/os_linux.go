package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// childAttributes keeps the terminal's interrupt from reaching a server before
// the lab stops it, and has the kernel end it if this program is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func checkRealDisk(dir string) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return err
	}
	if kind := uint32(fs.Type); kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC {
		return errors.New("it is in memory, where fsync costs nothing; choose a directory on a disk")
	}
	return nil
}

func cpuModel() string {
	info, err := os.ReadFile("/proc/cpuinfo")
	match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info)
	if err != nil || match == nil {
		return "unknown CPU"
	}
	return string(match[1])
}

func osName() string {
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return "Linux"
	}
	return "Linux " + strings.TrimSpace(string(release))
}

// processCPUTime is the user and system time of all of a process's threads.
func processCPUTime(pid int) (time.Duration, error) {
	// This is clock_getcpuclockid(3), which unlike /proc does not round to ticks.
	const schedulerClock = 2
	var spent unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent)
	return time.Duration(spent.Nano()), os.NewSyscallError("clock_gettime", err)
}

var privateMemory = regexp.MustCompile(`Private_(?:Clean|Dirty): +(\d+) kB`)

// processOwnMemory is the bytes of a process's resident memory that no other process shares.
func processOwnMemory(pid int) (bytes int, _ error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	if err != nil {
		return 0, err
	}
	for _, match := range privateMemory.FindAllSubmatch(rollup, -1) {
		kibibytes, _ := strconv.Atoi(string(match[1])) // it is digits
		bytes += kibibytes << 10
	}
	if bytes == 0 {
		return 0, fmt.Errorf("the process %d shows no memory of its own", pid)
	}
	return bytes, nil
}
