package nginx

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

const stateFile = "state.json"

// state is what nginx serves. It is stored so that the next provider keeps serving all of it
// before it has read the services, or while portd is down.
type state struct {
	Sites map[string]site `json:"sites"`
	// Owners has the listeners that are open, each with the name of its site.
	Owners map[listener]string `json:"owners"`
}

func loadState(dir string) (s state, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if errors.Is(err, os.ErrNotExist) {
		return state{}, nil
	} else if err != nil {
		return state{}, err
	}
	return s, nil
}

func (s state) store(dir string) error {
	data, err := json.Marshal(s)
	if path := filepath.Join(dir, stateFile); err == nil && !holds(path, data) {
		err = replace(path, data)
	}
	return err
}

// holds reports whether a file has just these bytes.
func holds(path string, data []byte) bool {
	stored, err := os.ReadFile(path)
	return err == nil && bytes.Equal(stored, data)
}

func replace(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o640, renameio.WithTempDir(filepath.Dir(path)))
}
