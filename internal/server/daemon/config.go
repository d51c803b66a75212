package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/core/bootstrap"
	"github.com/portd/portd/internal/server/auth"
)

// What a cluster is created with, unless it is told otherwise.
const (
	DefaultShards   = 4
	DefaultReplicas = 3
)

const leastHistorySize = 16 << 10

// Config is the settings of a member. Errors name them by their flags.
type Config struct {
	DataDir string
	// Name is empty for the stored name, or in a new member the host's.
	Name string
	// Listen is the address of the API. PeerListen defaults to the next port.
	Listen, PeerListen string
	// Advertise and PeerAdvertise are how others reach those, and default to them.
	Advertise, PeerAdvertise string
	// AllocatorListen is the address of Agones's allocator service, or empty for none.
	AllocatorListen string
	Secrets         auth.Files
	// Insecure allows addresses beyond loopback without them, where anybody may use them.
	Insecure bool
	// PlainHTTP allows the API beyond loopback without TLS. It still needs tokens.
	PlainHTTP bool
	// WebhookAllow are the only addresses that autoscalers may call.
	WebhookAllow []string
	// MaxListCapacity is the most that a list of a server may hold. 0 is the default.
	MaxListCapacity int64

	// History is for how long events are kept, or 0 for not at all. HistorySize bounds their bytes on disk.
	History     time.Duration
	HistorySize int64

	// HealAfter and VerifyEvery count while this member leads the meta group. 0 is never.
	HealAfter, VerifyEvery time.Duration
	Backups                backup.Policy

	Join            []string
	BootstrapExpect int

	// Ranges are normalized. They are set when the cluster is created, and
	// added later if they are missing.
	Ranges []api.Range
	// Shards and Replicas count only when the cluster is created. 0 is the default.
	Shards, Replicas int

	Log *slog.Logger
}

// Normalize fills in defaults, and refuses settings that can never work.
func (c *Config) Normalize() (err error) {
	if c.Name != "" {
		if c.Name, err = api.NormalizeName("--name", c.Name); err != nil {
			return errors.New(api.AsError(err).Message)
		}
	}
	c.MaxListCapacity = cmp.Or(c.MaxListCapacity, api.DefaultCapacity)
	switch {
	case c.DataDir == "":
		return errors.New("--data-dir is empty")
	case c.History < 0:
		return errors.New("--history is negative; give a time such as 168h, or 0 to keep no history")
	case c.History > 0 && c.HistorySize < leastHistorySize:
		return errors.New("--history-size must be 16KiB or more; to keep no history, give --history 0")
	case c.HealAfter < 0:
		return errors.New("--heal-after is negative; 0 is never")
	case c.VerifyEvery < 0:
		return errors.New("--verify-every is negative; 0 is never")
	case (c.Secrets.TLSCert == "") != (c.Secrets.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.PlainHTTP && c.Secrets.TLSCert != "":
		return errors.New("--plain-http and --tls-cert contradict each other; leave out one")
	case c.Secrets.AllocatorClientCA != "" && c.AllocatorListen == "":
		return errors.New("--allocator-client-ca needs --allocator-listen")
	case c.Secrets.AllocatorClientCA != "" && c.Secrets.TLSCert == "":
		return errors.New("--allocator-client-ca needs --tls-cert, as a client certificate is part of TLS")
	case c.BootstrapExpect != 0 && c.BootstrapExpect != len(c.Join):
		return fmt.Errorf("--bootstrap-expect %d needs exactly that many --join addresses, this member's own among them; it has %d", c.BootstrapExpect, len(c.Join))
	}
	return c.normalizeAddresses()
}

func (c *Config) normalizeAddresses() error {
	host, port, err := splitAddress("--listen", c.Listen)
	if err != nil {
		return err
	}
	if c.PeerListen == "" {
		if port != 0 {
			port++
		}
		c.PeerListen = net.JoinHostPort(host, strconv.Itoa(port))
	}
	_, _, err = splitAddress("--peer-listen", c.PeerListen)
	if err == nil && c.AllocatorListen != "" {
		_, _, err = splitAddress("--allocator-listen", c.AllocatorListen)
	}
	return cmp.Or(err,
		checkDialable("--advertise", c.Advertise),
		checkDialable("--peer-advertise", c.PeerAdvertise),
		checkDialable("--join", c.Join...),
		checkDialable("--webhook-allow", c.WebhookAllow...))
}

func splitAddress(flag, address string) (host string, port int, err error) {
	host, portText, splitErr := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return "", 0, fmt.Errorf("%s %q is not a HOST:PORT, such as 127.0.0.1:4770", flag, address)
	}
	return host, int(number), nil
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

func checkDialable(flag string, addresses ...string) error {
	for i, address := range addresses {
		if address == "" {
			continue
		}
		host, port, err := splitAddress(flag, address)
		switch {
		case err != nil:
			return err
		case isWildcard(host) || port == 0:
			return fmt.Errorf("%s %s is not an address that others can reach", flag, address)
		case slices.Contains(addresses[:i], address):
			return fmt.Errorf("%s has %s twice", flag, address)
		}
	}
	return nil
}

func (c *Config) settings() bootstrap.Settings {
	return bootstrap.Settings{
		Shards:   cmp.Or(c.Shards, DefaultShards),
		Replicas: cmp.Or(c.Replicas, DefaultReplicas),
		Ranges:   slices.SortedFunc(slices.Values(c.Ranges), func(a, b api.Range) int { return cmp.Compare(a.Name, b.Name) }),
	}
}

func hostName() (string, error) {
	host, err := os.Hostname()
	if err == nil {
		host, err = api.NormalizeName("the host name", host)
	}
	if err != nil {
		return "", fmt.Errorf("give this member a --name: %w", err)
	}
	return host, nil
}
