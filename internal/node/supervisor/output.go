package supervisor

import (
	"os"
	"time"

	"github.com/portd/portd/internal/node/serverlog"
)

// lastOutputWait bounds the wait for the end of the output, as the command may have passed its
// pipe to a program outside its tree.
const lastOutputWait = time.Second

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
		for buffer := make([]byte, 32<<10); ; {
			size, err := reader.Read(buffer)
			if err != nil {
				return
			}
			_ = log.Append(buffer[:size]) // a full disk must neither block the command nor end it
		}
	}()
	return o, writer, nil
}

// finish returns once the log has all that the ended command wrote.
func (o *output) finish() {
	_ = o.pipe.SetReadDeadline(time.Now().Add(lastOutputWait)) // a pipe supports that
	<-o.copied
}
