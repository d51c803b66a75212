package backup

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/lease"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
)

// maxManifest bounds the memory that a damaged length can cost.
const maxManifest = 1 << 20

var errMalformed = errors.New("its parts are malformed")

// Inspect reads a backup file to its end, checks its checksum and every snapshot in it, and
// counts what it holds. Its memory does not depend on the size of the shards.
func Inspect(file io.Reader) (Summary, error) {
	c, err := check(file)
	return c.summary, err
}

// contents is what is kept of a file that has been checked.
type contents struct {
	summary Summary
	// meta is small: it has the ranges and the layout.
	meta   *raftfsm.FSM
	layout member.Layout
	shards []extent
}

// extent is where a snapshot is in its file.
type extent struct{ offset, size int64 }

func check(file io.Reader) (c contents, _ error) {
	in := newSummedReader(file)
	start, err := in.file.Peek(len(magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return c, err
	}
	if string(start) != magic {
		return c, errors.New("it is not a portd backup")
	}
	err = c.read(in)
	// Damage can cause any other error, so the checksum has the last word.
	if _, damage := io.Copy(io.Discard, in); damage != nil {
		return c, damage
	}
	return c, err
}

func (c *contents) read(in *summedReader) error {
	head := make([]byte, len(magic)+1)
	if _, err := io.ReadFull(in, head); err != nil {
		return errMalformed
	}
	if stored := head[len(magic)]; stored != format {
		return fmt.Errorf("format %d: %w", stored, raftfsm.ErrNewerFormat)
	}
	if err := c.readManifest(in); err != nil {
		return err
	}
	for group := cluster.Meta; ; group++ {
		part, err := nextPart(in)
		if errors.Is(err, io.EOF) && len(c.shards) > 0 {
			return c.checkLayout()
		}
		if err != nil {
			return errMalformed
		}
		if group == cluster.Meta {
			err = c.readMeta(part)
		} else {
			err = c.readShard(part, extent{offset: in.offset, size: part.N})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", group, err)
		}
		if part.N != 0 {
			return errMalformed
		}
	}
}

// nextPart returns io.EOF after the last part.
func nextPart(in io.Reader) (*io.LimitedReader, error) {
	part := &io.LimitedReader{R: in}
	return part, binary.Read(in, binary.BigEndian, &part.N)
}

func (c *contents) readManifest(in io.Reader) error {
	part, err := nextPart(in)
	if err != nil || part.N > maxManifest {
		return errMalformed
	}
	described, err := io.ReadAll(part)
	if err != nil || part.N != 0 {
		return errMalformed
	}
	if err := json.Unmarshal(described, &c.summary.Manifest); err != nil {
		return fmt.Errorf("its manifest is unreadable: %w", err)
	}
	return nil
}

func (c *contents) readMeta(snapshot io.Reader) error {
	c.meta = new(raftfsm.FSM)
	if err := c.meta.Restore(io.NopCloser(snapshot)); err != nil {
		return err
	}
	c.layout, _ = member.LayoutIn(c.meta.View())
	c.summary.Cluster, c.summary.FeatureLevel = c.layout.ID, c.layout.FeatureLevel
	c.summary.Ranges = len(lease.RangeTable(c.meta.View()).Ranges)
	c.summary.Teams = len(team.Table(c.meta.View()).Teams)
	return nil
}

func (c *contents) readShard(snapshot io.Reader, at extent) error {
	census, err := raftfsm.Survey(snapshot)
	c.summary.add(census)
	c.shards = append(c.shards, at)
	return err
}

func (c *contents) checkLayout() error {
	if len(c.layout.Holders) != len(c.shards) {
		return fmt.Errorf("it has %d shards of a cluster of %d", len(c.shards), len(c.layout.Holders))
	}
	return member.CheckLevel(c.layout.FeatureLevel)
}
