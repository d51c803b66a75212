package agent

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/portd/portd/api"
)

// The bounds of the pause between two reads of the socket table.
const (
	shortestPoll = 25 * time.Millisecond
	longestPoll  = 500 * time.Millisecond
)

// tcpListen is the state of a listening socket, as Linux numbers it.
const tcpListen = 10

// sockets lists bound sockets, each as the port that it occupies.
type sockets []api.Port

// bind reports whether one of the sockets conflicts with a port.
func (s sockets) bind(port api.Port) bool { return slices.ContainsFunc(s, port.Conflicts) }

// socketTable caches the machine's socket table for all servers, as reading it is slow on a
// busy machine.
type socketTable struct {
	proc string

	mu      sync.Mutex
	readAt  time.Time
	sockets sockets
	err     error
}

func newSocketTable(proc string) *socketTable { return &socketTable{proc: proc} }

func (t *socketTable) read() (sockets, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.readAt) >= shortestPoll {
		t.sockets, t.err = readSockets(t.proc)
		t.readAt = time.Now()
	}
	return t.sockets, t.err
}

// readNow bypasses the cache.
func (t *socketTable) readNow() (sockets, error) { return readSockets(t.proc) }

func readSockets(proc string) (bound sockets, _ error) {
	fs, err := procfs.NewFS(proc)
	if err != nil {
		return nil, err
	}
	// The files of IPv6 and SCTP are there only if the kernel has those.
	tcp, tcpErr := fs.NetTCP()    //nolint:staticcheck // netlink would take a library, and a module that kernels may lack
	tcp6, tcp6Err := fs.NetTCP6() //nolint:staticcheck // likewise
	udp, udpErr := fs.NetUDP()
	udp6, udp6Err := fs.NetUDP6()
	sctp, sctpErr := os.ReadFile(filepath.Join(proc, "net/sctp/eps"))
	optional := slices.DeleteFunc([]error{tcp6Err, udp6Err, sctpErr}, func(err error) bool { return errors.Is(err, os.ErrNotExist) })
	if err := errors.Join(append(optional, tcpErr, udpErr)...); err != nil {
		return nil, err
	}

	for _, line := range slices.Concat(tcp, tcp6) {
		if line.St == tcpListen {
			bound = append(bound, socketOn(api.TCP, line.LocalAddr.String(), int(line.LocalPort)))
		}
	}
	for _, line := range slices.Concat(udp, udp6) {
		bound = append(bound, socketOn(api.UDP, line.LocalAddr.String(), int(line.LocalPort)))
	}
	return append(bound, parseSCTP(string(sctp))...), nil
}

// parseSCTP reads the columns LPORT and LADDRS, of which the last has any number of words.
func parseSCTP(table string) (bound sockets) {
	const portColumn, addressColumn = 5, 8
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		for i := addressColumn; i < len(columns); i++ {
			if port, err := strconv.Atoi(columns[portColumn]); err == nil {
				bound = append(bound, socketOn(api.SCTP, columns[i], port))
			}
		}
	}
	return bound
}

func socketOn(protocol api.Protocol, address string, port int) api.Port {
	socket := api.Port{Protocol: protocol, HostPort: port}
	if ip, err := netip.ParseAddr(address); err == nil && !ip.Unmap().IsUnspecified() {
		socket.HostIP = ip.Unmap().String()
	}
	return socket
}
