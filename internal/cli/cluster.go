package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func clusterCommand() *cobra.Command {
	return group("cluster", "Change or check the cluster", removeCommand(), verifyCommand(), resumeCommand())
}

func removeCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:               "remove NAME",
		Short:             "Move a member's replicas away and remove it, alive or dead",
		Example:           "  portd cluster remove c",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeMember),
	}, longWait, func(ctx context.Context, s session, args []string) error {
		removed, err := s.RemoveMember(ctx, args[0])
		if err != nil {
			return err
		}
		err = show(s.output, api.DeleteResponse{Deleted: removed}, func(w io.Writer) {
			if removed {
				row(w, "Removed "+args[0]+".")
			}
		})
		if err == nil && !removed {
			return fmt.Errorf("the cluster has no member %s; see: portd get cluster", args[0])
		}
		return err
	})
}

func verifyCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:   "verify",
		Short: "Check that the replicas of each shard agree, and bitsets match leases",
		Args:  noArguments,
	}, longWait, func(ctx context.Context, s session, _ []string) error {
		verdict, err := s.Verify(ctx)
		if err != nil {
			return err
		}
		err = show(s.output, verdict, func(w io.Writer) {
			if verdict.OK {
				row(w, "ok")
			}
			for _, problem := range verdict.Problems {
				row(w, problem)
			}
		})
		if err == nil && !verdict.OK {
			return errors.New("the cluster did not verify")
		}
		return err
	})
}

func resumeCommand() *cobra.Command {
	var node string
	command := remote(&cobra.Command{
		Use:   "resume",
		Short: "Let a restored cluster, or one of its nodes, grant again",
		Long: `Let a restored cluster, or one of its nodes, grant again.

A backup lacks the grants that followed it. Resume only once no process uses a
port that the restored leases do not show, or portd may hand that port out again.`,
		Example: "  portd cluster resume --node n1\n  portd cluster resume",
		Args:    noArguments,
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		subject, resume := "The cluster", s.Resume
		// An empty --node, as from an unset variable, is refused. It must not release every node.
		if s.command.Flags().Changed("node") {
			subject = "Node " + node
			resume = func(ctx context.Context) (bool, error) { return s.ResumeNode(ctx, node) }
		}
		resumed, err := resume(ctx)
		if err != nil {
			return err
		}
		if node != "" {
			if _, err := s.Node(ctx, node); errors.Is(err, api.ErrNotFound) {
				printNote(s.output, "portd does not know the node "+node+" yet; check its name.")
			}
		}
		return show(s.output, api.ResumeResponse{Resumed: resumed}, func(w io.Writer) {
			if resumed {
				row(w, subject+" grants again.")
			} else {
				row(w, subject+" was granting already.")
			}
		})
	})
	command.Flags().StringVar(&node, "node", "", "`name` of the one node to release (default: all nodes)")
	return command
}
