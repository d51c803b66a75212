package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func drainCommand() *cobra.Command {
	var wait time.Duration
	var force bool
	command := remote(&cobra.Command{
		Use:   "drain NODE",
		Short: "Mark a node as about to be removed; its unclaimed servers are replaced",
		Long: `Mark a node as about to be removed. Its unclaimed servers are replaced elsewhere, and
those that are Allocated or Reserved run on until they end.

With --wait, it returns once the node has no servers. If some are left after that
time, it names them and exits with 1. With --force, it stops them instead, players
or not, and waits until they have gone.`,
		Example: `  portd drain n1
  portd drain n1 --wait 45m --force && reboot`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(nodeKind.complete),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		node, err := markNode(ctx, s, args[0], `{"draining":true}`)
		if err != nil {
			return err
		}
		if !force && !s.command.Flags().Changed("wait") {
			return showNode(s, node)
		}
		d := drain{s, node.Name}
		left, err := d.await(ctx, wait)
		if err == nil && force && len(left) > 0 {
			left, err = d.force(ctx, left)
		}
		if err != nil {
			return err
		}
		if len(left) > 0 {
			return d.notEmpty(left)
		}
		node = d.reread(node)
		return showLine(s.output, node, fmt.Sprintf("The node %s is draining, and has no servers.", node.Name))
	})
	addWaitFlag(command, &wait, "how long to wait until the node has no servers")
	command.Flags().BoolVar(&force, "force", false, "stop the servers that are left after --wait, claimed ones too")
	return command
}

// drain waits for the servers of a draining node to go.
type drain struct {
	session
	node string
}

// await returns nothing once the node has no servers, or else those that it has after wait.
func (d drain) await(ctx context.Context, wait time.Duration) ([]api.Server, error) {
	end := time.Now().Add(wait)
	for {
		query := serverQuery{filter: api.ServerFilter{Node: d.node}}
		left, err := query.list(ctx, d.session, client.ReadOption{})
		if err != nil || len(left.Items) == 0 || !time.Now().Before(end) {
			return left.Items, err
		}
		// Every set must leave the node, so it is enough to watch one at a time.
		if err := d.awaitSet(ctx, left.Items[0].Set, end); err != nil {
			return nil, err
		}
	}
}

// awaitSet returns once a set has no servers on the node, or at end.
func (d drain) awaitSet(ctx context.Context, set string, end time.Time) error {
	for version := ""; time.Now().Before(end); {
		watch := client.Watch(version, max(min(time.Until(end), time.Duration(api.DefaultWatch)), time.Millisecond))
		page, err := d.ServerPage(ctx, set, api.ServerFilter{Node: d.node}, api.Page{Limit: 1}, watch)
		if errors.Is(err, api.ErrNotFound) {
			return nil
		}
		if err != nil || len(page.Items) == 0 && page.Next == "" {
			return err
		}
		version = page.Version
	}
	return nil
}

// force stops servers, and waits for as long as their sets let them keep their ports.
func (d drain) force(ctx context.Context, servers []api.Server) ([]api.Server, error) {
	node, err := d.Node(ctx, d.node)
	if err != nil {
		return nil, err
	}
	if !node.Draining {
		return nil, fmt.Errorf("the drain of %s was ended meanwhile, so its servers were not stopped", d.node)
	}
	grace, err := d.longestStop(ctx, servers)
	if err != nil {
		return nil, err
	}
	for _, server := range servers {
		if err := d.stop(server); err != nil {
			return nil, err
		}
	}
	// The members get a timeout to end the leases, and another to answer.
	ctx, cancel := d.afresh(grace + d.timeout())
	defer cancel()
	return d.await(ctx, grace+d.timeout())
}

// longestStop returns the longest that one of the servers may keep its ports once it is stopped.
func (d drain) longestStop(ctx context.Context, servers []api.Server) (longest time.Duration, _ error) {
	seen := map[string]bool{}
	for _, server := range servers {
		if seen[server.Set] {
			continue
		}
		seen[server.Set] = true
		set, err := d.Set(ctx, server.Set)
		if err != nil && !errors.Is(err, api.ErrNotFound) {
			return 0, err
		}
		var total time.Duration
		for _, part := range []*api.Duration{set.StopDelay, set.StopGrace} {
			if part != nil {
				total += time.Duration(*part)
			}
		}
		longest = max(longest, total)
	}
	return longest, nil
}

func (d drain) stop(server api.Server) error {
	if server.State == api.ServerShutdown {
		return nil
	}
	ctx, cancel := d.afresh(0)
	defer cancel()
	err := stopServer(ctx, d.Client, server, api.ReasonReplaced, "its node was drained by force")
	if errors.Is(err, api.ErrNotFound) {
		return nil
	}
	if err == nil {
		d.say("Stopped " + describeServer(server) + ".")
	}
	return err
}

// reread returns the node as it is now, or as it was if it cannot be read: the drain is done either way.
func (d drain) reread(node api.Node) api.Node {
	ctx, cancel := d.afresh(0)
	defer cancel()
	if now, err := d.Node(ctx, node.Name); err == nil {
		return now
	}
	return node
}

func (d drain) notEmpty(left []api.Server) error {
	lines := []string{fmt.Sprintf("the node %s is draining, but still has %s:", d.node, counted(len(left), "server"))}
	for _, server := range left {
		lines = append(lines, "  "+describeServer(server))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// describeServer names a server, with what tells whether anybody plays on it.
func describeServer(server api.Server) string {
	facts := string(server.State)
	if server.Claim != nil && server.Claim.ID != "" {
		facts += ", claim " + server.Claim.ID
	}
	if players := playersOf(server); players != nil {
		facts += ", " + counted(int(players.Count), "player")
	}
	return fmt.Sprintf("%s/%s (%s)", server.Set, server.Name, facts)
}
