package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func freeCommand() *cobra.Command {
	var request api.FreeRequest
	var serial uint64
	command := remote(&cobra.Command{
		Use:   "free --id ID",
		Short: "Give a lease's ports back",
		Long:  "Give a lease's ports back. It is no failure if the lease has ended already.",
		Example: `  portd free --node n1 --id match-42
  portd free --id match-42 --serial 17 --busy`,
		Args: cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("serial") {
				request.Serial = &serial
			}
			return cmp.Or(command.ValidateRequiredFlags(), defaultNode(command, &request.Node), request.Normalize())
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		freed, err := s.Free(ctx, request)
		if err != nil {
			return err
		}
		sentence := fmt.Sprintf("Freed %s on %s.", request.ID, request.Node)
		if !freed && request.Serial != nil {
			sentence = fmt.Sprintf("%s has no lease %s with the serial %d.", request.Node, request.ID, serial)
		} else if !freed {
			sentence = fmt.Sprintf("%s has no lease %s.", request.Node, request.ID)
		}
		return showLine(s.output, api.FreeResponse{Freed: freed}, sentence)
	})
	addNodeFlag(command, &request.Node)
	flags := command.Flags()
	flags.StringVar(&request.ID, "id", "", "`id` of the lease")
	flags.Uint64Var(&serial, "serial", 0, "free the lease only if it has this `serial`")
	flags.BoolVar(&request.Busy, "busy", false, "another process has the ports, so picks skip them for 5 minutes")
	requireID(command)
	return command
}
