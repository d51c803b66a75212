package serverlog

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/portd/portd/internal/retry"
)

// followPause is how long Copy waits at the end of a log that is still written.
const followPause = 50 * time.Millisecond

// Tail returns the end of a log as valid UTF-8, in at most so many bytes. It is "" if there is no log.
func Tail(path string, bytes int) string {
	text := lastBytes(path, bytes)
	text = lastBytes(path+olderSuffix, bytes-len(text)) + text
	// Either cut may fall within a character, and a replacement is longer than a bad byte.
	text = strings.ToValidUTF8(fromFirstCharacter(text), string(utf8.RuneError))
	return fromFirstCharacter(text[max(len(text)-bytes, 0):])
}

func fromFirstCharacter(text string) string {
	for range utf8.UTFMax - 1 {
		if text != "" && !utf8.RuneStart(text[0]) {
			text = text[1:]
		}
	}
	return text
}

func lastBytes(path string, bytes int) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	text := make([]byte, bytes)
	read, _ := file.ReadAt(text, max(size-int64(bytes), 0)) // a short file ends in an error
	return string(text[:read])
}

// Exists reports whether there is a log. While it rotates, only its older part is there.
func Exists(path string) bool {
	_, newerErr := os.Stat(path)
	_, olderErr := os.Stat(path + olderSuffix)
	return newerErr == nil || olderErr == nil
}

// Copy writes a log to w, the older part first. It then follows the log through its rotations,
// for as long as follow returns true and ctx lasts.
func Copy(ctx context.Context, w io.Writer, path string, follow func() bool) error {
	r := reader{path: path}
	defer func() { _ = r.file.Close() }()
	for {
		// This is asked before the read, so that the last read sees all.
		more := follow()
		if err := r.copyNew(w); err != nil || !more || !retry.Sleep(ctx, followPause) {
			return err
		}
	}
}

// reader remembers how far a log has been read.
type reader struct {
	path string
	// file is the newest part that has been read, or nil.
	file *os.File
}

func (r *reader) copyNew(w io.Writer) error {
	// The newer part is opened first. After a rotation between the two, both are the same file.
	newer, newerErr := openIfThere(r.path)
	older, olderErr := openIfThere(r.path + olderSuffix)
	if err := errors.Join(newerErr, olderErr); err != nil {
		_, _ = newer.Close(), older.Close()
		return err
	}
	if sameFile(r.file, newer) {
		_, _ = newer.Close(), older.Close()
		return r.copyRest(w)
	}
	return errors.Join(r.copyRest(w), r.moveTo(w, older), r.moveTo(w, newer))
}

// moveTo copies the next part, which it owns from then on.
func (r *reader) moveTo(w io.Writer, next *os.File) error {
	if next == nil || sameFile(r.file, next) {
		_ = next.Close()
		return nil
	}
	_ = r.file.Close()
	r.file = next
	return r.copyRest(w)
}

func (r *reader) copyRest(w io.Writer) error {
	if r.file == nil {
		return nil
	}
	_, err := io.Copy(w, r.file)
	return err
}

// openIfThere returns nil for a missing file. The methods of a nil file only return errors.
func openIfThere(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return file, err
}

func sameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
