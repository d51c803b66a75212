package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

// freeFlags select leases of one node. A lease must match all that are given.
type freeFlags struct {
	filter   api.LeaseFilter
	protocol api.Protocol
	serial   *uint64
	busy     bool
}

func freeCommand() *cobra.Command {
	var f freeFlags
	var serial uint64
	var port string
	command := remote(&cobra.Command{
		Use:   "free --id ID | --port NUMBER | --label KEY=VALUE",
		Short: "Give a lease's ports back",
		Long: `Give a lease's ports back. It is no failure if the lease has ended already.

--port ends the one lease that holds the number, with all its ports, and --label every
lease of the node that matches. Neither ends the lease of a placement or a server.
At a terminal, --label asks first.`,
		Example: `  portd free --node n1 --id match-42
  portd free --port 7000
  portd free --label job=1234
  portd free --id match-42 --serial 17 --busy`,
		Args: noArguments,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("serial") {
				f.serial = &serial
			}
			return cmp.Or(defaultNode(command, &f.filter.Node), f.setPort(command, port), f.check(command))
		},
	}, shortWait, func(ctx context.Context, s session, _ []string) error { return f.run(ctx, s) })
	addNodeFlag(command, &f.filter.Node)
	flags := command.Flags()
	flags.StringVar(&f.filter.ID, "id", "", "`id` of the lease")
	flags.StringVarP(&port, "port", "p", "", "`number` that the lease holds, such as 7000 or 7000/udp")
	flags.VarP((*labelsFlag)(&f.filter.Labels), "label", "l", "a label that the leases have; repeatable")
	flags.Uint64Var(&serial, "serial", 0, "free the lease only if it has this `serial`")
	flags.BoolVar(&f.busy, "busy", false, "another process has the ports, so picks skip them for 5 minutes")
	addYesFlag(command)
	completeFlag(command, "id", completeLeaseID)
	return command
}

func (f *freeFlags) setPort(command *cobra.Command, text string) error {
	if !command.Flags().Changed("port") {
		return nil
	}
	var parsed portsFlag
	err := parsed.Set(text)
	if err == nil && parsed[0] == (api.Port{HostPort: parsed[0].HostPort, Protocol: parsed[0].Protocol}) {
		f.filter.Port, f.protocol = uint16(parsed[0].HostPort), api.Protocol(strings.ToUpper(string(parsed[0].Protocol)))
	}
	if f.filter.Port == 0 || f.protocol != "" && !isProtocol(string(f.protocol)) {
		return errors.New("--port must be a number from 1 to 65535, and may end in a protocol such as /udp")
	}
	return nil
}

func (f *freeFlags) check(command *cobra.Command) error {
	// An --id that is empty comes from an unset variable, and must not widen the selection.
	request := api.FreeRequest{Node: f.filter.Node, ID: f.filter.ID}
	if !command.Flags().Changed("id") {
		if f.isByID() {
			return errors.New("say which lease to free: give --id, --port or --label")
		}
		request.ID = "any"
	}
	err := request.Normalize()
	f.filter.Node = request.Node
	return err
}

func (f *freeFlags) isByID() bool { return f.filter.Port == 0 && f.filter.Labels == nil }

func (f *freeFlags) run(ctx context.Context, s session) error {
	requests, err := f.requests(ctx, s)
	if isByLabel := f.filter.ID == "" && f.filter.Port == 0; isByLabel && len(requests) > 0 && s.asksFirst() {
		if err := s.confirm(describeFrees(requests)); err != nil {
			return err
		}
		var cancel context.CancelFunc
		ctx, cancel = s.afresh(0)
		defer cancel()
	}
	var freed []string
	for i := 0; err == nil && i < len(requests); i++ {
		var done bool
		done, err = s.Free(ctx, requests[i])
		if done {
			freed = append(freed, requests[i].ID)
		}
	}
	if err != nil && (s.json || len(freed) == 0) {
		return err
	}
	return errors.Join(err, show(s.output, api.FreeResponse{Freed: len(freed) > 0}, func(w io.Writer) {
		for _, id := range freed {
			row(w, fmt.Sprintf("Freed %s on %s.", id, f.filter.Node))
		}
		if len(freed) == 0 {
			row(w, f.describeAbsence())
		}
	}))
}

func describeFrees(requests []api.FreeRequest) (question string) {
	var ids []string
	for _, request := range requests {
		ids = append(ids, request.ID)
	}
	return fmt.Sprintf("Free %s on %s (%s)?", counted(len(ids), "lease"), requests[0].Node, firstFew(ids))
}

// requests returns a free for each selected lease. It looks up their serials, because a free is
// safe to retry only with one.
func (f *freeFlags) requests(ctx context.Context, s session) (requests []api.FreeRequest, _ error) {
	asGiven := api.FreeRequest{Node: f.filter.Node, ID: f.filter.ID, Serial: f.serial, Busy: f.busy}
	if f.isByID() && f.serial != nil {
		return []api.FreeRequest{asGiven}, nil
	}
	var ids []string
	for lease, err := range s.Leases(ctx, f.filter) {
		isOwned := f.filter.ID == "" && api.IsOwnID(lease.ID)
		switch {
		case err != nil:
			return nil, err
		case !f.matches(lease):
		case isOwned && f.filter.Port != 0:
			return nil, fmt.Errorf("port %d belongs to %s, which portd manages; delete that, or name it with --id", f.filter.Port, lease.ID)
		case !isOwned:
			ids = append(ids, lease.ID)
			requests = append(requests, api.FreeRequest{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial, Busy: f.busy})
		}
	}
	if f.filter.Port != 0 && len(ids) > 1 {
		return nil, fmt.Errorf("several leases hold port %d: %s; add the protocol, as in %[1]d/udp, or give --id", f.filter.Port, strings.Join(ids, ", "))
	}
	if f.isByID() && len(ids) == 0 {
		return []api.FreeRequest{asGiven}, nil // this cancels an allocate that is waiting under the id
	}
	return requests, nil
}

// matches checks what the list's filter cannot.
func (f *freeFlags) matches(lease api.Lease) bool {
	wanted := api.Port{PortPolicy: api.Static, Protocol: f.protocol, HostPort: int(f.filter.Port)}
	return (f.serial == nil || *f.serial == lease.Serial) && (f.protocol == "" || slices.ContainsFunc(lease.Ports, wanted.Conflicts))
}

func (f *freeFlags) describeAbsence() string {
	what := "that matches"
	if f.isByID() {
		what = f.filter.ID
	}
	if f.isByID() && f.serial != nil {
		what += fmt.Sprintf(" with the serial %d", *f.serial)
	}
	return fmt.Sprintf("%s has no lease %s.", f.filter.Node, what)
}
