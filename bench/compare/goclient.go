package main

import (
	"context"
	"errors"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/cli/bench/load"
)

// startPortdWithClient starts a member whose load goes through one Go client with default settings.
func startPortdWithClient(ctx context.Context, l *lab) (deployment, error) {
	m, running, err := deployPortd(ctx, l)
	if err != nil {
		return running, err
	}
	shared := m.client()
	running.dial = func(ctx context.Context, _ string, _ tuning) (load.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		return clientCaller{shared, ctx, cancel}, nil
	}
	return running, nil
}

// A clientCaller is one goroutine's use of a client.
type clientCaller struct {
	client *client.Client
	ctx    context.Context
	cancel context.CancelFunc
}

func (c clientCaller) Allocate(node load.Node, id uint64) (uint16, error) {
	lease, err := c.client.Allocate(c.ctx, api.AllocateRequest{Node: node.String(), ID: string(load.AppendID(nil, id)), Ports: gamePort()})
	if err != nil {
		return 0, err
	}
	return uint16(lease.Ports[0].HostPort), nil
}

func (c clientCaller) Free(lease load.Lease) error {
	freed, err := c.client.Free(c.ctx, api.FreeRequest{Node: lease.Node.String(), ID: string(load.AppendID(nil, lease.ID))})
	if err == nil && !freed {
		return errors.New("no such lease")
	}
	return err
}

func (c clientCaller) Close() error {
	c.cancel()
	return nil
}
