package nginx

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// rotateAt is the size at which a log is moved to NAME.1.
const rotateAt = 10 << 20

// limitFiles makes a command unable to write a file beyond twice rotateAt. That bounds the logs of
// an nginx that outlives its balancer. Such a write raises SIGXFSZ, and with that ignored only fails.
func limitFiles(command *exec.Cmd) {
	const blockSize = 512
	script := fmt.Sprintf(`trap '' XFSZ; ulimit -f %d 2>/dev/null; exec "$@"`, 2*rotateAt/blockSize)
	command.Args = append([]string{"sh", "-c", script, "sh", command.Path}, command.Args[1:]...)
	command.Path = "/bin/sh"
}

// rotateLogs rotates the logs that have reached rotateAt.
func (p *process) rotateLogs() error {
	return errors.Join(rotate(p.path(errorLog)), rotate(p.path(masterLog)))
}

// rotate copies the end of a log and empties it, as old workers would go on writing to one that
// was renamed. It empties the log even if the disk has no room for the copy.
func rotate(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Size() < rotateAt {
		return nil //nolint:nilerr // a log that is not there does not grow
	}
	log, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	end, err := io.ReadAll(io.NewSectionReader(log, info.Size()-rotateAt, rotateAt))
	return errors.Join(err, log.Truncate(0), replace(path+".1", end))
}
