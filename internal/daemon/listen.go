package daemon

import (
	"fmt"
	"net"
	"os"
	"strconv"
)

// endpoint is one of the two ports of a member.
type endpoint struct {
	flag, listen string
	// advertise is where others reach it. If it is empty, open fills it in.
	advertise string

	resolved *net.TCPAddr
	listener net.Listener
}

// resolve refuses an address beyond loopback unless it is guarded, and then names the remedy.
func (e *endpoint) resolve(guarded bool, remedy string) (err error) {
	if e.resolved, err = net.ResolveTCPAddr("tcp", e.listen); err != nil {
		return fmt.Errorf("%s: %w", e.flag, err)
	}
	if !e.isLoopback() && !guarded {
		return fmt.Errorf("%s %s is beyond loopback, where anybody who can reach it could take or free any port; "+
			"%s, or set %[1]s to an address on 127.0.0.1, or pass --insecure on a network that you trust", e.flag, e.listen, remedy)
	}
	return nil
}

func (e *endpoint) isLoopback() bool { return e.resolved.IP.IsLoopback() }

func (e *endpoint) open() error {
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
