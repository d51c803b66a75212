package script

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/durable"
)

// Recording is a Provider that has a file for each service that the command may have a balancer for.
// The file is written before an ensure and removed after a delete, so the next
// start knows of a service that portd has forgotten meanwhile.
type Recording struct {
	Provider
	dir       string
	lock      *flock.Flock
	inherited []api.Service
}

// Open locks a directory, and reads what an earlier balancer of the class has recorded there.
func Open(provider Provider, dir, class string) (*Recording, error) {
	r := &Recording{Provider: provider, dir: filepath.Join(dir, "services"), lock: flock.New(filepath.Join(dir, "balancer.lock"))}
	if err := os.MkdirAll(r.dir, 0o750); err != nil {
		return nil, err
	}
	if locked, err := r.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another balancer uses %s", dir)
	}
	if err := errors.Join(durable.Sync(dir), r.read(class)); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Recording) read(class string) error {
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(r.dir, entry.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var service api.Service
		err = json.Unmarshal(data, &service)
		switch {
		case err != nil || path != r.pathOf(service.Name):
			return fmt.Errorf("%s is damaged, or no record of a service; remove it", path)
		// This balancer would find such a service unwanted, and delete what the other has made.
		case service.LoadBalancerClass != class:
			return fmt.Errorf("%s is of the class %q; give each class a --dir of its own", path, service.LoadBalancerClass)
		}
		r.inherited = append(r.inherited, service)
	}
	return nil
}

// pathOf uses a hash, as a name may be too long for a file.
func (r *Recording) pathOf(name string) string {
	return filepath.Join(r.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(name))))
}

// Inherited returns the services that were recorded when the directory was opened.
func (r *Recording) Inherited() []api.Service { return r.inherited }

// Close unlocks the directory.
func (r *Recording) Close() error { return r.lock.Unlock() }

// Ensure records a service, and only then runs the command.
func (r *Recording) Ensure(ctx context.Context, service api.Service) ([]api.Ingress, error) {
	if err := r.record(service); err != nil {
		return nil, fmt.Errorf("cannot record the service in --dir: %w", err)
	}
	return r.Provider.Ensure(ctx, service)
}

func (r *Recording) record(service api.Service) error {
	// Without what changes by itself, a resync writes nothing.
	service.Version, service.Events, service.Status.Backends = "", nil, nil
	data, err := json.Marshal(service)
	if err != nil {
		return err
	}
	path := r.pathOf(service.Name)
	if stored, err := os.ReadFile(path); err == nil && bytes.Equal(stored, data) {
		return nil
	}
	return durable.WriteFile(path, data)
}

// Delete runs the command, and only then forgets the service.
func (r *Recording) Delete(ctx context.Context, service api.Service) error {
	if err := r.Provider.Delete(ctx, service); err != nil {
		return err
	}
	if err := os.Remove(r.pathOf(service.Name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.Sync(r.dir)
}
