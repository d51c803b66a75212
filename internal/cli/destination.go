package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/durable"
)

// writeFunc writes the whole of a command's result.
type writeFunc func(ctx context.Context, data []byte) error

// destination returns how to write to the path that a user gave, or why that cannot work.
// If the path is standard output, all else that the command prints goes to standard error.
func destination(command *cobra.Command, path string, outputIsTerminal bool) (writeFunc, error) {
	info, err := os.Stat(path)
	switch {
	case path == "-" || err == nil && isStandardOutput(info):
		if outputIsTerminal {
			return nil, errors.New("it is a terminal, and the data is not text; redirect it, or name a file")
		}
		command.SetOut(command.ErrOrStderr())
		return writeStream(func() (*os.File, error) { return os.Stdout, nil }), nil
	case errors.Is(err, fs.ErrNotExist):
		return replaceFile(path), checkNewFile(path)
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a directory; name a file in it")
	case info.Mode().IsRegular():
		target, err := filepath.EvalSymlinks(path)
		return replaceFile(target), err
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0:
		return writeStream(func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) }), nil
	default:
		return nil, errors.New("it is a socket or a disk; name a file")
	}
}

// isStandardOutput recognizes other names for it, such as /dev/stdout.
func isStandardOutput(info fs.FileInfo) bool {
	stdout, err := os.Stdout.Stat()
	return err == nil && os.SameFile(info, stdout)
}

// isTerminal asks for the window's size, which only a terminal has.
func isTerminal(file *os.File) bool {
	_, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	return err == nil
}

func checkNewFile(path string) error {
	if target, err := os.Readlink(path); err == nil {
		return fmt.Errorf("it is a symbolic link to %s, which does not exist", target)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("there is no directory %s", filepath.Dir(path))
	}
	return nil
}

func replaceFile(path string) writeFunc {
	return func(_ context.Context, data []byte) error { return durable.WriteFile(path, data) }
}

// writeStream gives up when the context ends, as a pipe may never get a reader.
func writeStream(open func() (*os.File, error)) writeFunc {
	return func(ctx context.Context, data []byte) error {
		done := make(chan error, 1)
		go func() {
			stream, err := open()
			if err == nil {
				_, err = stream.Write(data)
				err = errors.Join(err, stream.Close())
			}
			done <- err
		}()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return errors.New("nothing has read it within --timeout")
		}
	}
}

// withoutPath leaves out the path in an error, which may be that of a temporary file.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	if failure, ok := errors.AsType[*os.LinkError](err); ok {
		return failure.Err
	}
	return err
}
