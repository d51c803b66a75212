package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func getClusterCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:               "cluster [MEMBER]",
		Short:             "Show the members and where each shard is, or one member and its shards",
		Example:           "  portd get cluster\n  portd get cluster a --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeMember),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		read := func(ctx context.Context) (api.Cluster, error) {
			cluster, err := s.Cluster(ctx)
			if err == nil && len(args) > 0 {
				err = narrowToMember(&cluster, strings.ToLower(args[0]))
			}
			return cluster, err
		}
		if s.watches() {
			return watchCluster(s, read)
		}
		cluster, err := read(ctx)
		if err != nil {
			return err
		}
		return show(s.output, cluster, func(w io.Writer) { printCluster(w, cluster) })
	})
}

func narrowToMember(cluster *api.Cluster, name string) error {
	cluster.Members = slices.DeleteFunc(cluster.Members, func(m api.Member) bool { return m.Name != name })
	cluster.Shards = slices.DeleteFunc(cluster.Shards, func(s api.Shard) bool { return !slices.Contains(s.Replicas, name) })
	if len(cluster.Members) == 0 {
		return api.Errorf(api.ErrNotFound, "the cluster has no member %s; see: portd get cluster", name)
	}
	return nil
}

func printCluster(w io.Writer, cluster api.Cluster) {
	row(w, "MEMBER", "STATE", "ADDRESS", "PEER ADDRESS", "VERSION")
	for _, m := range cluster.Members {
		state := "down"
		if m.Alive {
			state = "alive"
		}
		if m.Leaving {
			state += ", leaving"
		}
		row(w, m.Name, state, m.Address, m.PeerAddress, m.Version)
	}
	row(w)
	row(w, "SHARD", "LEADER", "REPLICAS")
	for _, s := range cluster.Shards {
		row(w, strconv.Itoa(s.ID), cmp.Or(s.Leader, "-"), cmp.Or(strings.Join(s.Replicas, ","), "-"))
	}
	row(w)
	row(w, fmt.Sprintf("Cluster %s, at feature level %d.", cluster.ID, cluster.FeatureLevel))
	if cluster.Verify != nil {
		printLastVerify(w, *cluster.Verify)
	}
	if cluster.NeedsSync {
		printHeldBack(w, cluster.NodesNeedingSync)
	}
}

func printLastVerify(w io.Writer, last api.LastVerification) {
	outcome := "ok."
	switch {
	case last.Differs:
		outcome = "it found a difference."
	case !last.OK:
		outcome = "it found no difference, but could not check every replica."
	}
	row(w, "Last verify, at "+last.At.Format(time.RFC3339)+": "+outcome)
	for _, problem := range last.Problems {
		row(w, "  "+problem)
	}
}

// printHeldBack says where a restored cluster does not grant yet.
func printHeldBack(w io.Writer, nodes int) {
	if nodes == 0 {
		row(w, "It was restored from a backup. Every known node grants again.")
	} else {
		row(w, fmt.Sprintf("It was restored from a backup. Known nodes that still need a sync: %d. See: portd get nodes", nodes))
	}
	row(w, "A node that has not synced, also a new one, is held back until a complete sync, or: portd cluster resume [--node NAME]")
}
