package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/runner"
)

func allocateCommand() *cobra.Command {
	var request api.AllocateRequest
	var quiet bool
	command := remote(&cobra.Command{
		Use:   "allocate",
		Short: "Take ports on a node",
		Long:  "Take ports on a node: all of them or none. The same --id and ports again return\nthe same lease, renewed. Without --ttl it lasts until it is freed.\n\n" + portHelp,
		Example: `  portd allocate --node n1 --id match-42 --port game/udp --port rtp/udp,range=voice,count=2,align=2
  portd allocate --id web --port 8080 --wait 1m
  PORT=$(portd allocate -q --ttl 10m)`,
		Args:    cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error { return finishRequest(command, &request) },
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		lease, err := allocate(ctx, s, request)
		if err != nil {
			return err
		}
		return show(s.output, lease, func(w io.Writer) {
			if quiet {
				printNumbers(w, lease.Ports)
			} else {
				printLeases(w, []api.Lease{lease})
			}
		})
	})
	addRequestFlags(command, &request)
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "print the port numbers alone, one a line")
	command.MarkFlagsMutuallyExclusive("quiet", "json")
	return command
}

func allocate(ctx context.Context, s session, request api.AllocateRequest) (api.Lease, error) {
	if request.ID != "" {
		return s.Allocate(ctx, request)
	}
	// Nobody else knows this id, so nobody would free it after Ctrl-C or a lost answer.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	request.ID = runner.NewID("cli")
	lease, err := s.Allocate(ctx, request)
	return lease, runner.Withdraw(ctx, s.Client, request, err)
}

// printNumbers prints every number of a block, and that of a TCPUDP port once.
func printNumbers(w io.Writer, ports []api.Port) {
	ports = slices.DeleteFunc(slices.Clone(ports), func(p api.Port) bool { return p.PortPolicy == api.None })
	for i, port := range ports {
		if i > 0 && len(api.Unresolve(ports[i-1:i+1])) == 1 {
			continue
		}
		for number := port.HostPort; number <= port.LastPort(); number++ {
			row(w, strconv.Itoa(number))
		}
	}
}
