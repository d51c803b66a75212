package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/portd/portd/internal/node/serverlog"
	"github.com/portd/portd/internal/portdtest"
)

func TestOutputThatIsLeftAtTheDeadlineIsKept(t *testing.T) {
	for _, left := range []string{"panic: the last words\n", ""} {
		path := filepath.Join(t.TempDir(), "log")
		reader, writer, err := os.Pipe()
		portdtest.NoError(t, err)
		portdtest.Must(writer.WriteString(left))(t)
		portdtest.NoError(t, reader.SetReadDeadline(time.Now()))

		copyToLog(portdtest.Must(serverlog.Create(path))(t), reader)
		portdtest.Equal(t, "the log", string(portdtest.Must(os.ReadFile(path))(t)), left)
		portdtest.NoError(t, errors.Join(reader.Close(), writer.Close()))
	}
}
