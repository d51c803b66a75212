package daemon

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
)

// endpoint is one of the ports of a member. Without an address to listen on, it stays closed.
type endpoint struct {
	flag, listen string
	// advertise is where others reach it. If it is empty, open fills it in.
	advertise string

	resolved *net.TCPAddr
	listener net.Listener
}

func (e *endpoint) resolve() (err error) {
	if e.listen == "" {
		return nil
	}
	if e.resolved, err = net.ResolveTCPAddr("tcp", e.listen); err != nil {
		return fmt.Errorf("%s: %w", e.flag, err)
	}
	return nil
}

// checkSecrets refuses to listen beyond loopback without the secrets that protect each port,
// and names all that are missing.
func (d *Daemon) checkSecrets() (err error) {
	const open = "%s %s is beyond loopback, where anybody who can reach it could take or free any port; " +
		"%s, or set %[1]s to an address on 127.0.0.1, or pass --insecure on a network that you trust"
	secrets := d.config.Secrets
	if !d.api.isLoopback() && secrets.Tokens == "" {
		err = fmt.Errorf(open, d.api.flag, d.api.listen, "give a --token-file")
	}
	if !d.allocator.isLoopback() && secrets.Tokens == "" && secrets.AllocatorClientCA == "" {
		err = errors.Join(err, fmt.Errorf(open, d.allocator.flag, d.allocator.listen, "give an --allocator-client-ca or a --token-file"))
	}
	for _, e := range []endpoint{d.api, d.allocator} {
		if !e.isLoopback() && secrets.TLSCert == "" && !d.config.PlainHTTP {
			err = errors.Join(err, fmt.Errorf("%s %s is beyond loopback, where tokens would cross the network as plain text; "+
				"give a --tls-cert and --tls-key, which portd keygen --api HOST makes, or pass --plain-http behind a proxy that ends TLS", e.flag, e.listen))
		}
	}
	if !d.peers.isLoopback() && secrets.ClusterCert == "" {
		err = errors.Join(err, fmt.Errorf(open, d.peers.flag, d.peers.listen, "give a --cluster-cert from portd keygen"))
	}
	return err
}

// isLoopback is also true for a port that stays closed.
func (e *endpoint) isLoopback() bool { return e.resolved == nil || e.resolved.IP.IsLoopback() }

func (e *endpoint) open() error {
	if e.resolved == nil {
		return nil
	}
	listener, err := net.ListenTCP("tcp", e.resolved)
	if err != nil {
		return fmt.Errorf("%s: %w", e.flag, err)
	}
	e.listener = listener
	if e.advertise != "" {
		return nil
	}
	host, _, err := net.SplitHostPort(e.listen)
	if isWildcard(host) {
		host, err = os.Hostname() // a wildcard would lead each peer to itself
	}
	e.advertise = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return err
}

func (e *endpoint) close() {
	if e.listener != nil {
		_ = e.listener.Close() // its server may have closed it
	}
}
