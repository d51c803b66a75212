package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/cli/manifest"
)

var manifestExtensions = []string{"yaml", "yml", "json"}

// manifestFiles is -f and -R.
type manifestFiles struct {
	paths     []string
	recursive bool
}

func (f manifestFiles) readInto(m *manifest.Manifest, stdin io.Reader) error {
	var problems []error
	for _, path := range f.paths {
		if path == "-" {
			problems = append(problems, m.Read("standard input", stdin))
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			problems = append(problems, f.readDirectory(m, path))
		} else {
			problems = append(problems, readManifestFile(m, path))
		}
	}
	err := errors.Join(problems...)
	switch {
	case err != nil || m.Len() > 0 || m.HasExport():
		return err
	case m.Warning() != "":
		return errors.New("there are no documents to apply, as each was skipped; " + m.Warning())
	default:
		return errors.New("there are no documents to apply; of a directory, the .yaml, .yml and .json files are read")
	}
}

// readDirectory reads a directory's files in name order. It skips hidden ones, such as .git and
// editors' files.
func (f manifestFiles) readDirectory(m *manifest.Manifest, directory string) error {
	entries, err := os.ReadDir(directory)
	problems := []error{err}
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir() && f.recursive:
			problems = append(problems, f.readDirectory(m, path))
		case !entry.IsDir() && slices.Contains(manifestExtensions, extension):
			problems = append(problems, readManifestFile(m, path))
		}
	}
	return errors.Join(problems...)
}

func readManifestFile(m *manifest.Manifest, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return m.Read(path, file)
}

// readInput gives read the file at path, or for "-" standard input.
func readInput[T any](command *cobra.Command, path string, read func(name string, content io.Reader) (T, error)) (none T, _ error) {
	if path == "-" {
		return read("standard input", command.InOrStdin())
	}
	file, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer file.Close()
	return read(path, file)
}
