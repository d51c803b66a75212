package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer"
	"github.com/portd/portd/internal/node/balancer/nftables"
	"github.com/portd/portd/internal/node/balancer/nginx"
	"github.com/portd/portd/internal/node/balancer/script"
)

// The values of --provider.
const (
	nftablesProvider = "nftables"
	nginxProvider    = "nginx"
	execProvider     = "exec"
)

const mostWorkers = 4096

// defaultDirs is the parent of the directories of exec balancers that were given no --dir.
const defaultDirs = "portd-balancer"

// balancerFlags is the settings of a balancer, and of its providers.
type balancerFlags struct {
	balancer.Config
	provider, dir, bind string
	nftables            nftables.Config
	nginx               nginx.Config
	script              script.Provider
	// defaultDir is for an exec provider without dir.
	defaultDir string
}

func balancerCommand() *cobra.Command {
	var f balancerFlags
	command := &cobra.Command{
		Use:   "balancer [--provider nftables|nginx|exec] [flags] [-- COMMAND [ARG...]]",
		Short: "Keep a load balancer true for each LoadBalancer service",
		Long: `Keep a load balancer true for each LoadBalancer service of one class.

The nftables provider has the kernel forward TCP, UDP and SCTP, and keeps each
flow on its backend. It needs CAP_NET_ADMIN, IP forwarding and the program nft.
Its table, portd or portd-CLASS, stays when the balancer stops.

The nginx provider runs an nginx of its own on this machine, and stops it at the
end. Use it for TCP, as nginx forgets UDP sessions at each change.

The exec provider runs a command with ensure, update or delete as its last
argument, and the service's JSON on its standard input.
For ensure it prints {"ingress":[{"ip":"..."}]}. It also gets a delete for a
service that was deleted by force while no balancer ran.`,
		Example: `  portd balancer --bind 203.0.113.7
  portd balancer --provider nginx --dir /var/lib/portd-balancer --bind 203.0.113.7
  portd balancer --class cloud --provider exec --dir /var/lib/portd-cloud -- ./cloud-balancer.sh`,
		PreRunE: f.finish,
		RunE: action(func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			f.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
			return f.run(ctx)
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.provider, "provider", nftablesProvider, "`what` makes the balancers: nftables, nginx or exec")
	flags.StringVar(&f.Class, "class", "", "serve the services with this `loadBalancerClass` (default: those with none)")
	flags.StringVar(&f.dir, "dir", "", "nginx, exec: `directory` of its own, for what it serves, and for nginx's configuration and logs (exec: by default one in ./"+defaultDirs+")")
	flags.StringVar(&f.bind, "bind", "", "nftables, nginx: `IP` address of this machine, for the services without a loadBalancerIP")
	flags.StringVar(&f.nginx.Program, "nginx", "", "nginx: `path` of the program (default: from the PATH, or /usr/sbin)")
	flags.DurationVar(&f.nginx.Drain, "drain-timeout", nginx.DefaultDrain, "nginx: how long open connections outlast a reload")
	flags.DurationVar(&f.script.Timeout, "call-timeout", 2*time.Minute, "exec: how long one call may take")
	flags.DurationVar(&f.Resync, "resync", balancer.DefaultResync, "how often each balancer is ensured though nothing has changed")
	flags.DurationVar(&f.Retry, "retry", balancer.DefaultRetry, "the pause after a first failure; it doubles up to 5m")
	flags.IntVar(&f.Workers, "workers", 0, fmt.Sprintf("work on `N` services at once (default: %d for exec, else %d)", balancer.DefaultWorkers, nginx.Workers))
	addAddrFlag(command)
	// Flags after the program are its own, even without "--".
	flags.SetInterspersed(false)
	cobra.CheckErr(command.MarkFlagDirname("dir"))
	completeFlag(command, "provider", cobra.FixedCompletions([]string{nftablesProvider, nginxProvider, execProvider}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (f *balancerFlags) finish(command *cobra.Command, args []string) (err error) {
	if err := checkCount(command, "workers", &f.Workers, mostWorkers); err != nil {
		return err
	}
	if f.Resync <= 0 || f.Retry <= 0 || f.script.Timeout <= 0 || f.nginx.Drain <= 0 {
		return errors.New("--resync, --retry, --call-timeout and --drain-timeout must be more than 0")
	}
	if err := (&api.ServiceReport{UID: "any", Class: &f.Class}).Normalize(); err != nil {
		return errors.New("--" + api.AsError(err).Message)
	}
	// The balancer paces its own retries.
	if f.Client, err = newClient(command, -1); err != nil {
		return err
	}
	f.provider = strings.ToLower(f.provider)
	switch f.provider {
	case nftablesProvider:
		return f.finishNftables(command, args)
	case nginxProvider:
		return f.finishNginx(command, args)
	case execProvider:
		return f.finishExec(command, args)
	default:
		return fmt.Errorf("--provider must be %s, %s or %s", nftablesProvider, nginxProvider, execProvider)
	}
}

func (f *balancerFlags) finishNftables(command *cobra.Command, args []string) (err error) {
	if f.nginx.Program != "" || command.Flags().Changed("drain-timeout") {
		return errors.New("--nginx and --drain-timeout go only with --provider nginx")
	}
	f.Workers = cmp.Or(f.Workers, nftables.Workers)
	f.nftables.Bind, err = f.bindAddress(command, args)
	return err
}

func (f *balancerFlags) finishNginx(command *cobra.Command, args []string) (err error) {
	if f.dir == "" {
		return errors.New("--provider nginx needs --dir, a directory of its own")
	}
	f.Workers = cmp.Or(f.Workers, nginx.Workers)
	f.nginx.Bind, err = f.bindAddress(command, args)
	return err
}

// bindAddress checks the command line of a provider that serves on this machine.
func (f *balancerFlags) bindAddress(command *cobra.Command, args []string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.TrimSpace(f.bind))
	switch {
	case len(args) > 0 || command.Flags().Changed("call-timeout"):
		return ip, errors.New("a command and --call-timeout go only with --provider exec")
	case err != nil || ip.Zone() != "" || ip.IsMulticast():
		return ip, fmt.Errorf("--provider %s needs --bind, an IP address of this machine", f.provider)
	}
	return ip.Unmap(), nil
}

func (f *balancerFlags) finishExec(command *cobra.Command, args []string) error {
	f.script.Command = args
	switch {
	case f.bind != "":
		return errors.New("--bind goes only with --provider nginx or nftables")
	case f.nginx.Program != "" || command.Flags().Changed("drain-timeout"):
		return errors.New("--nginx and --drain-timeout go only with --provider nginx")
	case len(args) == 0:
		return errors.New("--provider exec needs a command, as in: portd balancer --provider exec -- ./balancer.sh")
	}
	// The directory is named by a hash of the cluster, class and command, because a balancer
	// that read another's records would delete that one's load balancers.
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", addrsOf(command), f.Class, args))
	f.defaultDir = filepath.Join(defaultDirs, hex.EncodeToString(identity[:8]))
	_, err := exec.LookPath(args[0])
	return err
}

// storingProvider keeps a directory or a table, from which it knows what it served before.
type storingProvider interface {
	balancer.Provider
	Inherited() []api.Service
	Close() error
}

func (f *balancerFlags) open() (storingProvider, error) {
	switch f.provider {
	case execProvider:
		return script.Open(f.script, cmp.Or(f.dir, f.defaultDir), f.Class)
	case nginxProvider:
		f.nginx.Dir, f.nginx.Log = f.dir, f.Log
		return nginx.Open(f.nginx)
	default:
		if f.dir != "" {
			f.Log.Warn("the nftables provider keeps no files, and ignores --dir")
		}
		f.nftables.Class, f.nftables.Resync, f.nftables.Log = f.Class, f.Resync, f.Log
		return nftables.Open(f.nftables)
	}
}

func (f *balancerFlags) run(ctx context.Context) (err error) {
	own, err := f.open()
	switch {
	case err == nil:
		defer func() { err = own.Close() }()
		f.Provider, f.Inherited = own, own.Inherited()
	case f.provider == execProvider && f.dir == "":
		// The working directory may be read-only, and all else works without records.
		f.Log.Warn("cannot record what is served, so the command will miss forced deletions while the balancer is down; give --dir", "error", err)
		f.Provider = f.script
	default:
		return err
	}
	f.Log.Info("the balancer is running", "provider", f.provider, "class", f.Class)
	balancer.Run(ctx, f.Config)
	return nil
}
