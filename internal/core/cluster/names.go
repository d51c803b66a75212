package cluster

import (
	"regexp"

	"github.com/portd/portd/internal/core/peer"
)

// replicaID matches the id of a member, or of one of its replicas.
var replicaID = regexp.MustCompile(`[A-Z2-7]{16}(/[A-Z2-7]{8})?`)

// SetNames gives the names of the members by their ids, for the log.
func (c *Cluster) SetNames(names map[string]string) { c.names.Store(&names) }

// withNames returns text with the members' names in place of their Raft ids.
func (c *Cluster) withNames(text string) string {
	names := c.names.Load()
	if names == nil {
		return text
	}
	return replicaID.ReplaceAllStringFunc(text, func(id string) string {
		if name := (*names)[peer.MemberOf(id)]; name != "" {
			return name
		}
		return id
	})
}
