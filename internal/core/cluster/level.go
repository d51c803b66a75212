package cluster

import "github.com/portd/portd/raftfsm"

// A feature level names what all members of a cluster understand. Level 1 is
// that of the first release.
const (
	// Level2 adds [raftfsm.Rules2], and renewals with serials.
	Level2 = 2
)

// Supports reports whether every member has a feature level, so that what the
// level adds may be used. It turns true shortly after the last member has been
// upgraded, and never turns false again.
func (c *Cluster) Supports(level int) bool { return c.level.Load() >= int64(level) }

// SetLevel notes the feature level that the layout has reached.
func (c *Cluster) SetLevel(level int) { c.level.Store(int64(level)) }

func (c *Cluster) rules() raftfsm.Rules {
	if c.Supports(Level2) {
		return raftfsm.Rules2
	}
	return raftfsm.Rules1
}
