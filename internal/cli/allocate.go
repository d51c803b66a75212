package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/runner"
)

func allocateCommand() *cobra.Command {
	var request api.AllocateRequest
	var quiet, asEnvironment bool
	command := remote(&cobra.Command{
		Use:   "allocate",
		Short: "Take ports on a node",
		Long: `Take ports on a node: all of them or none. The same --id and ports again return
the same lease, renewed. Without --ttl it lasts until it is freed. Without --node it is
for this machine, and passes over numbers that another process listens on.

` + portHelp,
		Example: `  portd allocate --node n1 --id match-42 --port game/udp --port rtp/udp,range=voice,count=2,align=2
  portd allocate --id web --port 8080 --wait 1m
  PORT=$(portd allocate -q --ttl 10m)
  eval "$(portd allocate --env --ttl 1h -p web -p db)"`,
		Args: noArguments,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if err := finishRequest(command, &request); err != nil || !asEnvironment {
				return err
			}
			return launch.CheckNames(request.Ports)
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error {
		lease, err := allocate(ctx, s, request)
		if err != nil {
			return err
		}
		if asEnvironment {
			return printEnvironment(s.command.OutOrStdout(), lease)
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
	command.Flags().BoolVar(&asEnvironment, "env", false, "print PORT, PORT_NAME, LEASE_NODE, LEASE_ID and LEASE_SERIAL, for eval or an env file")
	command.MarkFlagsMutuallyExclusive("quiet", "json", "env")
	return command
}

func allocate(ctx context.Context, s session, request api.AllocateRequest) (api.Lease, error) {
	isHere := !s.command.Flags().Changed("node")
	if request.ID == "" {
		// Nobody else knows this id, so nobody would free it after Ctrl-C or a lost answer.
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		request.ID = runner.NewID("cli")
		lease, err := allocateNew(ctx, s, request, isHere)
		return lease, runner.Withdraw(ctx, s.Client, request, err)
	}
	if !isHere {
		return s.Allocate(ctx, request)
	}
	// If the lease exists already, a process on its ports is its own holder, so they are not checked.
	existing, err := s.LeasePage(ctx, api.LeaseFilter{Node: request.Node, ID: request.ID}, api.Page{})
	if err != nil {
		return api.Lease{}, err
	}
	return allocateNew(ctx, s, request, len(existing.Items) == 0)
}

// allocateNew allocates. If checksPicks is set and another process has bound a picked port, it
// frees the lease as busy and allocates again.
func allocateNew(ctx context.Context, s session, request api.AllocateRequest, checksPicks bool) (api.Lease, error) {
	waitEnd := time.Now().Add(time.Duration(request.Wait))
	for {
		lease, err := s.Allocate(ctx, request)
		if err != nil || !checksPicks || !runner.IsPickInUse(lease.Ports) {
			return lease, err
		}
		if _, err := s.Free(ctx, api.FreeRequest{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial, Busy: true}); err != nil {
			return api.Lease{}, api.Errorf(api.ErrOutcomeUnknown, "another process has a port of the lease %s, which could not be freed: %v", lease.ID, err)
		}
		request.Wait = api.Duration(max(time.Until(waitEnd), 0))
	}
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
