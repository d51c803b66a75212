package datadir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"reflect"

	"github.com/portd/portd/internal/durable"
)

// format is the version of the layout and of member.json. The first release wrote 2.
const format = 2

const identityFile = "member.json"

// Identity is what a member must know before its Raft groups can start.
type Identity struct {
	// ID is random and stored with the data. A member that loses its data has forgotten its
	// Raft votes, so it must come back under a new id.
	ID string `json:"id"`
	// Name is empty in a restored directory, until its first start.
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	Shards  int    `json:"shards"`
	// Replicas has the Raft id of each replica here, by the name of its group.
	Replicas map[string]string `json:"replicas"`

	// FeatureLevel and Peers are copies of what the meta group stores. They are needed at
	// start, before that group has a leader.
	FeatureLevel int `json:"featureLevel"`
	// Peers has the peer address of each member, by its id.
	Peers map[string]string `json:"peers"`

	// Genesis is the initial state that the cluster was bootstrapped from. It is kept for any
	// initial member that has yet to create its replicas.
	Genesis json.RawMessage `json:"charter,omitempty"`
}

func (i Identity) clone() Identity {
	i.Replicas, i.Peers = maps.Clone(i.Replicas), maps.Clone(i.Peers)
	return i
}

// envelope is the content of member.json. It has a checksum because damage would be dangerous:
// with a wrong number of shards, nodes would hash to shards that lack their leases.
type envelope struct {
	Format   int             `json:"format"`
	Checksum uint32          `json:"checksum"` // CRC-32 of Member, as compact JSON
	Member   json.RawMessage `json:"member"`
}

// Identity returns the member of a directory that is not empty.
func (d *Dir) Identity() Identity {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.clone()
}

// Update stores a change to the identity, if it is one. The directory of a
// replica that it adds must exist.
func (d *Dir) Update(change func(*Identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity.clone()
	change(&next)
	if reflect.DeepEqual(&next, d.identity) {
		return nil
	}
	if err := next.writeOwners(d.State(), *d.identity); err != nil {
		return err
	}
	if err := writeIdentity(d.State(), next); err != nil {
		return err
	}
	d.identity = &next
	return nil
}

func writeIdentity(state string, identity Identity) error {
	member, err := json.Marshal(identity)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(envelope{format, crc32.ChecksumIEEE(member), member}, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(state, identityFile), append(data, '\n'))
}

func (d *Dir) readIdentity() error {
	path := filepath.Join(d.State(), identityFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var stored envelope
	var member bytes.Buffer
	identity := new(Identity)
	err = cmp.Or(json.Unmarshal(data, &stored), json.Compact(&member, stored.Member), json.Unmarshal(stored.Member, identity))
	switch {
	case stored.Format > format:
		return fmt.Errorf("%s has format %d, which a newer portd wrote; this one reads up to %d, so upgrade it", path, stored.Format, format)
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", path, err)
	case stored.Checksum != crc32.ChecksumIEEE(member.Bytes()):
		return fmt.Errorf("%s is damaged: it does not match its checksum, and must not be edited", path)
	case stored.Format < format:
		return fmt.Errorf("%s has format %d, which no release of portd wrote; this one reads format %d", path, stored.Format, format)
	}
	d.identity = identity
	return nil
}
