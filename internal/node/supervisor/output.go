package supervisor

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/portd/portd/internal/node/serverlog"
)

// lastOutputWait bounds the wait for the end of the output, as the command may have passed its
// pipe to a program outside its tree.
const lastOutputWait = time.Second

// pipeCapacity is 16 pages, of the largest size in use.
const pipeCapacity = 1 << 20

// output copies what a command writes to its log. It goes through the supervisor, so that the
// log rotates whether or not an agent runs.
type output struct {
	pipe   *os.File
	copied chan struct{}
}

// copyOutput also returns the file that the command is to write to.
func copyOutput(path string) (*output, *os.File, error) {
	log, err := serverlog.Create(path)
	if err != nil {
		return nil, nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	o := &output{reader, make(chan struct{})}
	go func() {
		defer close(o.copied)
		copyToLog(log, reader)
	}()
	return o, writer, nil
}

// copyToLog returns at the pipe's end or its deadline. A full disk must neither block the command nor end it.
func copyToLog(log *serverlog.Writer, pipe *os.File) {
	for buffer := make([]byte, 32<<10); ; {
		size, err := pipe.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = log.Append(unread(pipe))
		}
		if err != nil {
			return
		}
		_ = log.Append(buffer[:size])
	}
}

// unread returns what a pipe holds, without waiting. A slow disk may have used up the time for reading it.
func unread(pipe *os.File) []byte {
	rest, size := make([]byte, pipeCapacity), 0
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { size, _ = syscall.Read(int(fd), rest) })
	}
	return rest[:max(size, 0)]
}

// finish returns once the log has all that the ended command wrote.
func (o *output) finish() {
	_ = o.pipe.SetReadDeadline(time.Now().Add(lastOutputWait)) // a pipe supports that
	<-o.copied
}
