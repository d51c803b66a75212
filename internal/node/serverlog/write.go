// Package serverlog writes and reads the log of one server: a file, and the part before it under
// the same name with ".1". It runs on a user's machine. A log has one writer, and any number of
// readers in other processes.
package serverlog

import (
	"os"
	"strings"
)

// MaxBytes is the size at which a log rotates.
const MaxBytes = 10 << 20

const olderSuffix = ".1"

// Of returns the path of the log that a file is part of.
func Of(file string) string { return strings.TrimSuffix(file, olderSuffix) }

// Remove removes both parts of a log, if they exist.
func Remove(path string) {
	_ = os.Remove(path + olderSuffix)
	_ = os.Remove(path)
}

// Writer appends to a log. It is not safe for concurrent use.
type Writer struct {
	path string
	file *os.File
	// size is at least the file's, which someone may have truncated.
	size int64
}

// Create starts a log.
func Create(path string) (*Writer, error) {
	file, err := openToAppend(path)
	return &Writer{path: path, file: file}, err
}

func openToAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Append rotates the log first if data would take it past MaxBytes.
func (w *Writer) Append(data []byte) error {
	if w.size+int64(len(data)) > MaxBytes {
		if err := w.makeRoom(int64(len(data))); err != nil {
			return err
		}
	}
	written, err := w.file.Write(data)
	w.size += int64(written)
	return err
}

func (w *Writer) makeRoom(bytes int64) error {
	if info, err := w.file.Stat(); err == nil && info.Size()+bytes <= MaxBytes {
		w.size = info.Size()
		return nil
	}
	// If the log has been removed, there is nothing to keep.
	_ = os.Rename(w.path, w.path+olderSuffix)
	if next, err := openToAppend(w.path); err == nil {
		_ = w.file.Close()
		w.file = next
	}
	// The file is new, unless a step above has failed. Even then it must not grow further.
	if err := w.file.Truncate(0); err != nil {
		return err
	}
	w.size = 0
	return nil
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }
