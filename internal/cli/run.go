package cli

import (
	"cmp"
	"errors"
	"log"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/runner"
)

const defaultRunTTL = api.Duration(30 * time.Second)

func runCommand() *cobra.Command {
	job := runner.Job{Request: api.AllocateRequest{TTL: defaultRunTTL}, Timeout: shortWait}
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command on ports that are held for as long as it runs",
		Long: `Run a command on ports that are held for as long as it runs.

The ports are proved to bind first. The command starts without a shell, with
{NAME} in its arguments replaced, and with PORT (the first port) and PORT_NAME
set. Signals reach all that it starts, and the ports are freed once all of that
has ended. It outlives an outage of portd, and is stopped only if its ports have
gone to someone else. The exit status is the command's, or 125 if run itself
failed.

` + portHelp,
		Example: `  portd run --port http -- python3 -m http.server {http}
  portd run -- npm start
  portd run --port game/udp --port admin,hostIP=127.0.0.1 -- ./server -port {game} -admin {admin}`,
		PreRunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("run needs a command, as in: portd run --port http -- python3 -m http.server {http}")
			}
			if job.Request.TTL == 0 {
				return errors.New("--ttl must be 1s or more: it is what frees the ports if run is killed")
			}
			return cmp.Or(finishRequest(command, &job.Request), launch.CheckNames(job.Request.Ports))
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if job.Client, err = connect(command); err != nil {
				return err
			}
			job.Command, job.Log = args, log.New(command.ErrOrStderr(), "portd: ", 0)
			status, err := job.Run(command.Context())
			if err != nil {
				return failure{exitRunFailed, err}
			} else if status != exitDone {
				return failure{status: status}
			}
			return nil
		},
	}
	addRequestFlags(command, &job.Request)
	addConnectionFlags(command, &job.Timeout)
	// Flags after the program are its own, even without "--".
	command.Flags().SetInterspersed(false)
	return command
}

// runSupervisorCommand is the hidden command that portd run runs as the parent of its command.
func runSupervisorCommand() *cobra.Command {
	return &cobra.Command{
		Use:    runner.Verb + " DESCRIPTOR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: action(func(_ *cobra.Command, args []string) error {
			descriptor, err := strconv.ParseUint(args[0], 10, 31)
			if err != nil {
				return err
			}
			return runner.Supervise(int(descriptor))
		}),
	}
}
