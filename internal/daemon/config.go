package daemon

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/portd/portd/api"
)

// DefaultShards is the number of shards of a cluster that is created without one.
const DefaultShards = 4

// Config is the settings of a member.
type Config struct {
	DataDir string
	// Listen is the address of the API.
	Listen string
	// Insecure allows addresses beyond loopback, where anybody may use the API.
	Insecure bool
	// Ranges are normalized. They are set when the cluster is created, and
	// added later if they are missing.
	Ranges []api.Range
	// Shards is 0 for the stored number, or DefaultShards in a new cluster.
	Shards int
	Log    *slog.Logger
}

func (c *Config) listen(flag, address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s %q is not a HOST:PORT: %w", flag, address, err)
	}
	if !resolved.IP.IsLoopback() && !c.Insecure {
		return nil, fmt.Errorf("%s %s is beyond loopback, where anybody who can reach it could take or free any port; "+
			"listen on 127.0.0.1, or pass --insecure on a network that you trust", flag, address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}
