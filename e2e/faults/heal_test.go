package faults

import (
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

// replicas is the default number of a shard's replicas.
const replicas = 3

// healAfter is shorter than most faults, so that members return before, while and after their replicas move.
const healAfter = 500 * time.Millisecond

// killUntilHealed keeps a member down until its replicas have moved, if the cluster has members to take them.
func (n *nemesis) killUntilHealed() {
	if len(n.cluster) <= replicas {
		return
	}
	victim := n.random.IntN(len(n.cluster))
	witness := n.cluster[(victim+1)%len(n.cluster)]
	n.inflictOn(fault{name: "kill until healed", inject: kill}, []int{victim}, func() {
		portdtest.Eventually(n.t, func() error {
			described, err := witness.Cluster()
			for _, s := range described.Shards {
				if slices.Contains(s.Replicas, portdtest.NameOf(victim)) {
					return fmt.Errorf("the dead member keeps a replica: %+v", described)
				}
			}
			return err
		})
	})
	n.awaitProgress(n.everyMember())
}
