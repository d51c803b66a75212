package agent

import "syscall"

// MachineMemory returns how many bytes of memory this machine has.
func MachineMemory() (int64, error) {
	var info syscall.Sysinfo_t
	err := syscall.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit), err
}
