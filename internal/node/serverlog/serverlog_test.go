package serverlog

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

const part = MaxBytes / 2

func newLog(t *testing.T) (path string, write func(text string, times int)) {
	path = filepath.Join(t.TempDir(), "log")
	w := portdtest.Must(Create(path))(t)
	t.Cleanup(func() { portdtest.NoError(t, w.Close()) })
	return path, func(text string, times int) { portdtest.NoError(t, w.Append(bytes.Repeat([]byte(text), times))) }
}

func sizeOf(t *testing.T, path string) int { return int(portdtest.Must(os.Stat(path))(t).Size()) }

func TestFollowerMissesNothingThroughRotations(t *testing.T) {
	path, write := newLog(t)
	letters, next := "abcdefg", 0
	var got bytes.Buffer
	portdtest.NoError(t, Copy(t.Context(), &got, path, func() bool {
		// One round has two rotations.
		for range map[int]int{0: 1, 1: 4, 5: 2}[next] {
			write(letters[next:next+1], part)
			next++
		}
		return next < len(letters)
	}))
	portdtest.Equal(t, "the size", got.Len(), len(letters)*part)
	for i := range letters {
		portdtest.Equal(t, "a part", got.Bytes()[i*part], letters[i])
	}
	portdtest.Equal(t, "the sizes", []int{sizeOf(t, path+".1"), sizeOf(t, path)}, []int{MaxBytes, part})
}

func TestLogThatWasTruncatedDoesNotRotateEarly(t *testing.T) {
	path, write := newLog(t)
	write("a", MaxBytes)
	portdtest.NoError(t, os.Truncate(path, 0))
	write("b", 1)
	portdtest.Fails(t, portdtest.ErrorOf(os.Stat(path+".1")), os.ErrNotExist)
}

func TestLogWithoutADirectoryDoesNotGrow(t *testing.T) {
	path, write := newLog(t)
	file := portdtest.Must(os.Open(path))(t)
	defer file.Close()
	portdtest.NoError(t, os.RemoveAll(filepath.Dir(path)))
	write("a", MaxBytes)
	write("b", 1)
	portdtest.Equal(t, "the size", portdtest.Must(file.Stat())(t).Size(), 1)
}

func TestTailIsValidText(t *testing.T) {
	for _, c := range []struct{ older, newer, want string }{
		{"", "", ""},
		{"", "short", "short"},
		{"0123456789", "ab", "456789ab"},
		{"old", strings.Repeat("€", 5), "€€"},
		{"a\xe2", "\x82\xacb", "a€b"},
		{"", "ab\xffcd\xffef", "cd\uFFFDef"},
	} {
		path := filepath.Join(t.TempDir(), "log")
		portdtest.NoError(t, os.WriteFile(path+".1", []byte(c.older), 0o600))
		portdtest.NoError(t, os.WriteFile(path, []byte(c.newer), 0o600))
		portdtest.Equal(t, "the tail", Tail(path, 8), c.want)
	}
}
