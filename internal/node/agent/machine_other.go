//go:build !linux

package agent

import "golang.org/x/sys/unix"

// MachineMemory returns how many bytes of memory this machine has.
func MachineMemory() (int64, error) {
	bytes, err := unix.SysctlUint64("hw.memsize")
	return int64(bytes), err
}
