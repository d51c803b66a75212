package journal

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncData leaves out the file's times, which would cost a commit of the file system's own.
func syncData(file *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(file.Fd())))
}

// setDirect makes writes to a file bypass the page cache, or use it again.
func setDirect(file *os.File, direct bool) error {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
	return os.NewSyscallError("fcntl", err)
}
