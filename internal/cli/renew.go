package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

func renewCommand() *cobra.Command {
	var request api.RenewRequest
	var serials []uint
	command := remote(&cobra.Command{
		Use:     "renew --id ID",
		Short:   "Start the TTL of leases over",
		Long:    "Start the TTL of leases over. It fails if one of them has ended, and renews the rest.",
		Example: "  portd renew --node n1 --id match-42 --id match-43",
		Args:    noArguments,
		PreRunE: func(command *cobra.Command, _ []string) error {
			for _, serial := range serials {
				request.Serials = append(request.Serials, uint64(serial))
			}
			return cmp.Or(command.ValidateRequiredFlags(), defaultNode(command, &request.Node), request.Normalize())
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		answer, err := s.RenewWith(ctx, request)
		if err != nil {
			return err
		}
		err = show(s.output, answer, func(w io.Writer) {
			for _, id := range request.IDs {
				if !slices.Contains(answer.Missing, id) {
					row(w, fmt.Sprintf("Renewed %s on %s.", id, request.Node))
				}
			}
			if answer.NeedsSync {
				row(w, "The cluster was restored from a backup, and grants nothing here until a complete sync.")
			}
		})
		if err == nil && len(answer.Missing) > 0 {
			missing := strings.Join(answer.Missing, ", ")
			if request.Serials != nil {
				missing += " with the given serial"
			}
			return fmt.Errorf("%s has no lease %s", request.Node, missing)
		}
		return err
	})
	addNodeFlag(command, &request.Node)
	command.Flags().StringArrayVar(&request.IDs, "id", nil, "`id` of a lease; repeatable")
	command.Flags().UintSliceVar(&serials, "serial", nil, "renew a lease only if it has this `serial`; one for each --id")
	cobra.CheckErr(command.MarkFlagRequired("id"))
	completeFlag(command, "id", completeLeaseID)
	return command
}
