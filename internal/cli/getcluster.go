package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func getClusterCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:   "cluster",
		Short: "Show the members, and where each shard is",
		Args:  cobra.NoArgs,
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		cluster, err := s.Cluster(ctx)
		if err != nil {
			return err
		}
		return show(s.output, cluster, func(w io.Writer) { printCluster(w, cluster) })
	})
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
	if cluster.NeedsSync {
		row(w, "It was restored from a backup, and grants nothing until: portd cluster resume")
	}
}
