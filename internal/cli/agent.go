package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/agent"
	_ "github.com/portd/portd/internal/node/sdk/entry"        // runs the supervisors that serve Agones's SDK
	_ "github.com/portd/portd/internal/node/supervisor/entry" // runs the other supervisors that an agent starts
)

// The values of --ready.
const (
	readyWhenBound = "bound"
	readyBySelf    = "self"
)

const (
	// autoResource stands for all that the machine has, in --cpu and --memory.
	autoResource    = "auto"
	defaultStateDir = "./portd-agent"
)

// agentFlags is an agent's Config, and the flags that do not map onto it directly.
type agentFlags struct {
	agent.Config
	capacity     int
	ranges       rangesFlag
	ready        string
	reportOutput bool
}

func agentCommand() *cobra.Command {
	var f agentFlags
	command := &cobra.Command{
		Use:   "agent --set SET [flags] -- COMMAND [ARG...]",
		Short: "Run a command for each server that a set has on this machine",
		Long: `Run a command for each server that a set has on this machine.

The agent registers the node, keeps it ready, and reports how each server fares.
The command gets its ports as with portd run, the template's {build} and {image},
and PORTD_SET, PORTD_SERVER, PORTD_SERVER_FILE and PORTD_ADDR. To read what it
writes, use portd logs. With --agones-sdk it gets the ports of its SDK in
AGONES_SDK_GRPC_PORT and AGONES_SDK_HTTP_PORT, and as {sdk-grpc} and {sdk-http}.

Servers outlive the agent, and the next one with the same --state-dir takes them
over. To stop them, scale or delete the set, or drain the node.`,
		Example: `  portd agent --node n1 --address 10.0.0.1 --set lobby -- ./server -port {game}
  portd agent --set arena --cpu auto --memory 60Gi --pass-env 'ARENA_*' -- /opt/arena/{build}/server -port {game}
  portd agent --set arena --capacity 40 --label zone=eu --agones-sdk --state-dir /var/lib/portd-agent -- ./arena`,
		PreRunE: f.finish,
		RunE: action(func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			f.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
			return agent.Run(ctx, f.Config)
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Set, "set", "", "`name` of the set, which need not exist yet")
	addNodeFlag(command, &f.Node.Name)
	flags.StringVar(&f.Node.Address, "address", "", "`host` name or IP address at which players reach this machine (default: as the node has it)")
	flags.IntVar(&f.capacity, "capacity", 0, "the node takes no more servers once it has `N` leases (default: as the node has it)")
	flags.StringVar((*string)(&f.Node.Resources.CPU), "cpu", "", "`cores` that the node's servers may request, or auto; the agent then enforces their limits")
	flags.StringVar((*string)(&f.Node.Resources.Memory), "memory", "", "`bytes` that the node's servers may request, such as 60Gi, or auto; likewise")
	flags.VarP((*labelsFlag)(&f.Node.Labels), "label", "l", "a label of the node; repeatable")
	flags.Var(&f.ranges, "range", "the ports of a range on this node, such as default=8001-9000; repeatable")
	flags.StringVar(&f.ready, "ready", readyWhenBound, "`how` a server becomes Ready: bound, once its first port is or its probe succeeds; or self, by its own report")
	flags.BoolVar(&f.AgonesSDK, "agones-sdk", false, "serve Agones's SDK to each server, and check its pings; implies --ready self")
	flags.StringSliceVar(&f.PassEnv, "pass-env", nil, "pass on the variables of the template's env that match this `glob`; repeatable")
	flags.StringVar(&f.OnClaim, "on-claim", "", "a `program` to run at each claim, with the server's variables")
	flags.BoolVar(&f.reportOutput, "report-output", true, "send portd the last 2 KiB that a failed server wrote")
	flags.StringVar(&f.StateDir, "state-dir", defaultStateDir, "`directory` of the servers' state and logs; agents can share it")
	flags.DurationVar((*time.Duration)(&f.Node.HeartbeatTTL), "heartbeat-ttl", 15*time.Second, "how long the node stays ready without an agent")
	addAddrFlag(command)
	// Flags after the program are its own, even without "--".
	flags.SetInterspersed(false)
	cobra.CheckErr(command.MarkFlagDirname("state-dir"))
	completeFlag(command, "set", setKind.complete)
	completeFlag(command, "ready", cobra.FixedCompletions([]string{readyWhenBound, readyBySelf}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (f *agentFlags) finish(command *cobra.Command, args []string) (err error) {
	f.Command, f.SelfReady = args, strings.EqualFold(f.ready, readyBySelf)
	switch {
	case len(args) == 0:
		return errors.New("agent needs a command, as in: portd agent --set lobby -- ./server -port {game}")
	case !f.SelfReady && !strings.EqualFold(f.ready, readyWhenBound):
		return fmt.Errorf("--ready must be %s or %s", readyWhenBound, readyBySelf)
	case f.AgonesSDK && !f.SelfReady && command.Flags().Changed("ready"):
		return errors.New("with --agones-sdk a game reports Ready itself; leave out --ready")
	case f.Node.HeartbeatTTL < api.MinTTL:
		return fmt.Errorf("--heartbeat-ttl must be %v or more", api.MinTTL)
	case strings.HasSuffix(string(f.Node.Resources.Memory), "m"):
		return errors.New("--memory ends in m, which means thousandths of a byte; write Mi or M")
	case f.StateDir == "":
		return errors.New("--state-dir must name a directory")
	}
	f.SelfReady, f.HideOutput = f.SelfReady || f.AgonesSDK, !f.reportOutput
	if err := cmp.Or(f.checkPrograms(), measureMachine(&f.Node.Resources)); err != nil {
		return err
	}
	if f.Set, err = api.NormalizeName("--set", f.Set); err != nil {
		return err
	}
	f.Addrs = addrsOf(command)
	if len(f.Addrs) == 0 {
		f.Addrs = []string{client.DefaultAddr}
	}
	if f.Addrs, err = passOnTLS(command, f.Addrs); err != nil {
		return err
	}
	// The agent paces its own retries.
	if f.Client, err = newClient(command, -1); err != nil {
		return err
	}

	if command.Flags().Changed("capacity") {
		f.Node.Capacity = &f.capacity
	}
	f.Node.Ranges = map[string]string{}
	for _, r := range f.ranges {
		f.Node.Ranges[r.Name] = r.Ports
	}
	if err := defaultNode(command, &f.Node.Name); err != nil {
		return err
	}
	return f.Node.Normalize()
}

// checkPrograms checks the flags that say what is run, and with which variables.
func (f *agentFlags) checkPrograms() error {
	f.PassEnv = splitList(f.PassEnv)
	for _, glob := range f.PassEnv {
		if _, err := path.Match(glob, ""); err != nil || strings.Contains(glob, "=") {
			return fmt.Errorf("--pass-env %q must be a variable's name, or a glob such as GAME_*", glob)
		}
	}
	if f.OnClaim != "" {
		if _, err := exec.LookPath(f.OnClaim); err != nil {
			return fmt.Errorf("--on-claim must name a program, without arguments: %w", err)
		}
	}
	return nil
}

// measureMachine replaces "auto" in the node's resources.
func measureMachine(r *api.Resources) error {
	if strings.EqualFold(string(r.CPU), autoResource) {
		r.CPU = api.Quantity(strconv.Itoa(runtime.NumCPU()))
	}
	if strings.EqualFold(string(r.Memory), autoResource) {
		bytes, err := agent.MachineMemory()
		if err != nil {
			return fmt.Errorf("--memory auto: %w", err)
		}
		r.Memory = api.Amounts{MemoryBytes: bytes}.Resources().Memory
	}
	return nil
}
