package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/portd/portd/internal/durable"
)

// ownerFile is a file in each replica's directory that names the replica. It guards against
// mixed-up directories: a replica started from another's files would grant ports that are held,
// or vote twice.
const ownerFile = "owner"

func (i Identity) owner(group string) string {
	return fmt.Sprintf("%s of cluster %s, replica %s\n", group, i.Cluster, i.Replicas[group])
}

func (i Identity) writeOwner(state, group string) error {
	return durable.WriteFile(filepath.Join(state, group, ownerFile), []byte(i.owner(group)))
}

// writeOwners labels the replicas that an earlier identity did not have.
func (i Identity) writeOwners(state string, earlier Identity) error {
	for group, id := range i.Replicas {
		if earlier.Replicas[group] != id {
			if err := i.writeOwner(state, group); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOwners refuses a directory that is labelled as another replica, and notes those with no label.
func (d *Dir) checkOwners() error {
	for _, group := range slices.Sorted(maps.Keys(d.identity.Replicas)) {
		dir := filepath.Join(d.State(), group)
		found, err := os.ReadFile(filepath.Join(dir, ownerFile))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			d.unlabelled = append(d.unlabelled, group)
		case err != nil:
			return err
		case string(found) != d.identity.owner(group):
			return Misplaced(dir, fmt.Errorf("its file %s says %.200q, and should say %q",
				ownerFile, strings.TrimSpace(string(found)), strings.TrimSpace(d.identity.owner(group))))
		}
	}
	return nil
}

// Misplaced returns the error for a replica's directory that holds another replica.
func Misplaced(dir string, evidence error) error {
	return fmt.Errorf("%s belongs to another shard, member or cluster: %w; put the right directory back, since this one could hand out a port twice", dir, evidence)
}

// Unlabelled returns the groups whose directories did not say whose they are
// when this one was opened, as those of format 2 may not.
func (d *Dir) Unlabelled() []string { return d.unlabelled }

// Label labels those directories. Call it once they have been checked.
func (d *Dir) Label() error {
	for _, group := range d.unlabelled {
		if err := d.Identity().writeOwner(d.State(), group); err != nil {
			return err
		}
	}
	return nil
}
