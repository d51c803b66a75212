package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
)

// ownerLabel marks the lease of this run when the user chose its id. Without it, an allocate
// could return someone else's lease with that id, and this run would free it at the end.
const ownerLabel = "portd.run"

// maxPicks ends the search if busy ports come back faster than it rules them out.
const maxPicks = 10000

// acquire returns a lease whose ports bind.
func (j Job) acquire(ctx context.Context) (api.Lease, error) {
	request := j.Request
	if request.ID == "" {
		request.ID = NewID("run")
	} else {
		if err := j.checkIDIsUnused(ctx); err != nil {
			return api.Lease{}, err
		}
		request.Labels = api.Labels{}
		maps.Copy(request.Labels, j.Request.Labels)
		request.Labels[ownerLabel] = NewID("run")
	}
	waitEnd := time.Now().Add(time.Duration(request.Wait))

	for range maxPicks {
		lease, err := j.allocate(ctx, request)
		if err != nil {
			return api.Lease{}, err
		}
		port, err := firstUnbindable(lease.Ports)
		if err == nil {
			return lease, nil
		}
		taken := errors.Is(err, syscall.EADDRINUSE)
		freeErr := j.release(ctx, lease, taken)
		if freeErr != nil || !taken || !port.PortPolicy.Picks() {
			return api.Lease{}, errors.Join(fmt.Errorf("a port does not bind: %w", err), freeErr)
		}
		request.Wait = api.Duration(max(time.Until(waitEnd), 0))
	}
	return api.Lease{}, fmt.Errorf("other processes have the ports of %d picks", maxPicks)
}

// checkIDIsUnused runs before the allocate, which would renew someone else's lease with that id
// and give it this job's TTL.
func (j Job) checkIDIsUnused(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, j.Timeout)
	defer cancel()
	lease, found, err := j.find(ctx, j.Request.Node, j.Request.ID)
	if found {
		return refuseID(lease)
	}
	return err
}

func refuseID(other api.Lease) error {
	return fmt.Errorf("%s has a lease %s already; free it, or choose another id", other.Node, other.ID)
}

func (j Job) allocate(ctx context.Context, request api.AllocateRequest) (api.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, j.Timeout+time.Duration(request.Wait))
	defer cancel()
	lease, err := j.Client.Allocate(ctx, request)
	switch {
	case err != nil && j.Request.ID == "":
		return lease, Withdraw(ctx, j.Client, request, err)
	case err == nil && lease.Labels[ownerLabel] != request.Labels[ownerLabel]:
		return lease, refuseID(lease)
	}
	return lease, err
}

// firstUnbindable tries to bind every port, and returns the first that fails. It skips SCTP:
// few kernels have that module loaded, and a bind would load it.
func firstUnbindable(ports []api.Port) (api.Port, error) {
	for _, port := range launch.Held(ports) {
		for number := port.HostPort; number <= port.LastPort() && port.Protocol != api.SCTP; number++ {
			if err := bind(port.Protocol, net.JoinHostPort(port.HostIP, strconv.Itoa(number))); err != nil {
				return port, err
			}
		}
	}
	return api.Port{}, nil
}

func bind(protocol api.Protocol, addr string) error {
	if protocol == api.UDP {
		socket, err := net.ListenPacket("udp", addr)
		if err != nil {
			return err
		}
		return socket.Close()
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}
