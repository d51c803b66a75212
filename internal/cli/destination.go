package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/durable"
)

// destination is where a command's result goes: either a file that is replaced, or a stream.
type destination struct {
	// name is the path as the user gave it.
	name       string
	file       string
	openStream func() (*os.File, error)
}

// findDestination returns how to write to the path that a user gave, or why that cannot work.
// If the path is standard output, all else that the command prints goes to standard error.
func findDestination(command *cobra.Command, path string, outputIsTerminal bool) (destination, error) {
	d := destination{name: path}
	info, err := os.Stat(path)
	switch {
	case path == "-" || err == nil && isStandardOutput(info):
		if outputIsTerminal {
			return d, d.explain(errors.New("it is a terminal, and the data is not text; redirect it, or name a file"))
		}
		command.SetOut(command.ErrOrStderr())
		d.openStream, err = func() (*os.File, error) { return os.Stdout, nil }, nil
	case errors.Is(err, fs.ErrNotExist):
		d.file, err = path, checkNewFile(path)
	case err != nil:
	case info.IsDir():
		err = errors.New("it is a directory; name a file in it")
	case info.Mode().IsRegular():
		d.file, err = filepath.EvalSymlinks(path)
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0:
		d.openStream = func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) }
	default:
		err = errors.New("it is a socket or a disk; name a file")
	}
	return d, d.explain(err)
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

func (d destination) isFile() bool { return d.openStream == nil }

// write passes fill the writer of the result. If fill fails, a file stays as it was, whereas a
// stream has had what was written so far.
func (d destination) write(ctx context.Context, fill func(io.Writer) error) error {
	if d.isFile() {
		return d.replaceFile(ctx, fill)
	}
	return d.writeStream(ctx, fill)
}

func (d destination) replaceFile(ctx context.Context, fill func(io.Writer) error) error {
	file, err := durable.Replace(d.file)
	if err != nil {
		return d.explain(err)
	}
	defer file.Discard()
	err = fill(writerFunc(func(data []byte) error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		_, err := file.Write(data)
		return d.explain(err)
	}))
	if err != nil {
		return err
	}
	return d.explain(file.Commit())
}

// writeStream opens the stream first, so that nothing is asked of the cluster while a FIFO waits
// for its reader.
func (d destination) writeStream(ctx context.Context, fill func(io.Writer) error) error {
	var stream *os.File
	err := unlessUnread(ctx, func() (err error) {
		stream, err = d.openStream()
		return err
	})
	if err != nil {
		return d.explain(err)
	}
	err = fill(writerFunc(func(data []byte) error {
		data = slices.Clone(data) // a write that is given up on keeps using it
		return d.explain(unlessUnread(ctx, func() error {
			_, err := stream.Write(data)
			return err
		}))
	}))
	if err != nil {
		return err // the stream closes with the process; to do it here could wait for a write
	}
	return d.explain(stream.Close())
}

// unlessUnread gives up on a system call when the context ends, as a pipe may never be read.
func unlessUnread(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("nothing has read it to the end within --timeout")
	}
}

// writerFunc is a writer that takes all of the data, or fails.
type writerFunc func(data []byte) error

func (f writerFunc) Write(data []byte) (int, error) {
	if err := f(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// explain names the destination in an error, which may be nil.
func (d destination) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", d.name, withoutPath(err))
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
