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
	"github.com/portd/portd/internal/node/balancer/nginx"
	"github.com/portd/portd/internal/node/balancer/script"
)

// The values of --provider.
const (
	nginxProvider = "nginx"
	execProvider  = "exec"
)

const mostWorkers = 4096

// defaultDirs is the parent of the directories of exec balancers that were given no --dir.
const defaultDirs = "portd-balancer"

// balancerFlags is the settings of a balancer, and of both providers.
type balancerFlags struct {
	balancer.Config
	provider, dir, bind string
	nginx               nginx.Config
	script              script.Provider
	// defaultDir is for an exec provider without dir.
	defaultDir string
}

func balancerCommand() *cobra.Command {
	var f balancerFlags
	command := &cobra.Command{
		Use:   "balancer --provider nginx|exec [flags] [-- COMMAND [ARG...]]",
		Short: "Keep a load balancer true for each LoadBalancer service",
		Long: `Keep a load balancer true for each LoadBalancer service of one class.

The nginx provider runs an nginx of its own on this machine, for TCP and UDP,
and stops it at the end. The exec provider runs a command with ensure, update or
delete as its last argument, and the service's JSON on its standard input.
For ensure it prints {"ingress":[{"ip":"..."}]}. It also gets a delete for a
service that was deleted by force while no balancer ran.`,
		Example: `  portd balancer --provider nginx --dir /var/lib/portd-balancer --bind 203.0.113.7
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
	flags.StringVar(&f.provider, "provider", "", "`what` makes the balancers: nginx or exec")
	flags.StringVar(&f.Class, "class", "", "serve the services with this `loadBalancerClass` (default: those with none)")
	flags.StringVar(&f.dir, "dir", "", "`directory` of its own, for what it serves, and for nginx's configuration and logs (exec: by default one in ./"+defaultDirs+")")
	flags.StringVar(&f.bind, "bind", "", "nginx: `IP` address at which services without a loadBalancerIP listen")
	flags.StringVar(&f.nginx.Program, "nginx", "", "nginx: `path` of the program (default: from the PATH, or /usr/sbin)")
	flags.DurationVar(&f.nginx.Drain, "drain-timeout", nginx.DefaultDrain, "nginx: how long open connections outlast a reload")
	flags.DurationVar(&f.script.Timeout, "call-timeout", 2*time.Minute, "exec: how long one call may take")
	flags.DurationVar(&f.Resync, "resync", balancer.DefaultResync, "how often each balancer is ensured though nothing has changed")
	flags.DurationVar(&f.Retry, "retry", balancer.DefaultRetry, "the pause after a first failure; it doubles up to 5m")
	flags.IntVar(&f.Workers, "workers", 0, fmt.Sprintf("work on `N` services at once (default: %d for exec, %d for nginx)", balancer.DefaultWorkers, nginx.Workers))
	addAddrFlag(command)
	// Flags after the program are its own, even without "--".
	flags.SetInterspersed(false)
	cobra.CheckErr(command.MarkFlagDirname("dir"))
	completeFlag(command, "provider", cobra.FixedCompletions([]string{nginxProvider, execProvider}, cobra.ShellCompDirectiveNoFileComp))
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
	case nginxProvider:
		return f.finishNginx(command, args)
	case execProvider:
		return f.finishExec(command, args)
	default:
		return fmt.Errorf("--provider must be %s or %s", nginxProvider, execProvider)
	}
}

func (f *balancerFlags) finishNginx(command *cobra.Command, args []string) error {
	ip, err := netip.ParseAddr(strings.TrimSpace(f.bind))
	switch {
	case len(args) > 0 || command.Flags().Changed("call-timeout"):
		return errors.New("a command and --call-timeout go only with --provider exec")
	case f.dir == "":
		return errors.New("--provider nginx needs --dir, a directory of its own")
	case err != nil || ip.Zone() != "" || ip.IsMulticast():
		return errors.New("--provider nginx needs --bind, an IP address of this machine")
	}
	f.nginx.Bind = ip.Unmap()
	if f.Workers == 0 {
		f.Workers = nginx.Workers
	}
	return nil
}

func (f *balancerFlags) finishExec(command *cobra.Command, args []string) error {
	f.script.Command = args
	switch {
	case f.bind != "" || f.nginx.Program != "" || command.Flags().Changed("drain-timeout"):
		return errors.New("--bind, --nginx and --drain-timeout go only with --provider nginx")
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

// storingProvider keeps a directory, from which it knows what it served before.
type storingProvider interface {
	balancer.Provider
	Inherited() []api.Service
	Close() error
}

func (f *balancerFlags) open() (storingProvider, error) {
	if f.provider == execProvider {
		return script.Open(f.script, cmp.Or(f.dir, f.defaultDir), f.Class)
	}
	f.nginx.Dir, f.nginx.Log = f.dir, f.Log
	return nginx.Open(f.nginx)
}

func (f *balancerFlags) run(ctx context.Context) (err error) {
	own, err := f.open()
	switch {
	case err == nil:
		defer func() { err = own.Close() }()
		f.Provider, f.Inherited = own, own.Inherited()
	case f.dir == "":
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
