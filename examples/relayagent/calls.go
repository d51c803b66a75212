package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/portd/portd/api"
)

// calls stands in for the relay's own table of calls: one file for each, which holds its lease.
type calls struct{ dir string }

func (c calls) path(id string) string { return filepath.Join(c.dir, url.QueryEscape(id)+".json") }

// save renames a file into place, so that a crash leaves none half written.
func (c calls) save(lease api.Lease) error {
	data, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	draft := filepath.Join(c.dir, "draft")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, c.path(lease.ID))
}

func (c calls) load(id string) (api.Lease, error) { return readLease(c.path(id)) }

func (c calls) remove(id string) error { return os.Remove(c.path(id)) }

// list returns an empty list, not nil, if there is no call: a sync tells the two apart.
func (c calls) list() ([]api.Lease, error) {
	files, err := os.ReadDir(c.dir)
	if err != nil {
		return nil, err
	}
	leases := []api.Lease{}
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		lease, err := readLease(filepath.Join(c.dir, file.Name()))
		if err == nil {
			leases = append(leases, lease)
		} else if !errors.Is(err, fs.ErrNotExist) { // which means that the call has just ended
			return nil, err
		}
	}
	return leases, nil
}

func readLease(path string) (lease api.Lease, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return lease, err
	}
	err = json.Unmarshal(data, &lease)
	return lease, err
}
