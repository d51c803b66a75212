package cli

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func cordonCommand() *cobra.Command {
	return markCommand("cordon", "Keep new placements and servers off a node; its leases stay", `{"cordoned":true}`)
}

func uncordonCommand() *cobra.Command {
	return markCommand("uncordon", "End a cordon or a drain", `{"cordoned":false,"draining":false}`)
}

// markCommand returns a command that applies a merge patch to a node.
func markCommand(name, short, patch string) *cobra.Command {
	return remote(&cobra.Command{
		Use:               name + " NODE",
		Short:             short,
		Example:           "  portd " + name + " n1",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(nodeKind.complete),
	}, shortWait, func(ctx context.Context, s session, args []string) error {
		node, err := markNode(ctx, s, args[0], patch)
		if err != nil {
			return err
		}
		return showNode(s, node)
	})
}

func markNode(ctx context.Context, s session, name, patch string) (api.Node, error) {
	// A patch would create a misspelt node, and leave the real one as it is.
	if node, err := s.Node(ctx, name); err != nil {
		return node, err
	}
	return s.PatchNode(ctx, name, json.RawMessage(patch))
}

func showNode(s session, node api.Node) error {
	return show(s.output, node, func(w io.Writer) { printNodes(w, []api.Node{node}) })
}
