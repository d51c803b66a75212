package journal

import (
	"os"
	"syscall"
)

// syncData leaves out the file's times, which would cost a commit of the file system's own.
func syncData(file *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(file.Fd())))
}
