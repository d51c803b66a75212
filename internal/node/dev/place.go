package dev

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// placeTimeout bounds the wait for the server's ports, which takes milliseconds if they can be had.
const placeTimeout = 10 * time.Second

// place makes the cluster's only set one of a single server on this machine, and waits for that.
func (g Game) place(ctx context.Context) (set api.Set, server api.Server, _ error) {
	sets, err := g.Client.SetPage(ctx, api.Page{})
	if err != nil {
		return set, server, err
	}
	if len(sets.Items) != 1 {
		return set, server, fmt.Errorf("the files have %d sets; give one Fleet, GameServer or Set", len(sets.Items))
	}
	name := sets.Items[0].Name
	if _, err := g.Client.DeleteAutoscaler(ctx, name); err != nil {
		return set, server, err
	}
	// A game may stand at a breakpoint for long before it is Ready.
	if set, err = g.Client.PatchSet(ctx, name, json.RawMessage(`{"replicas":1,"startTimeout":"24h"}`)); err != nil {
		return set, server, err
	}
	if _, err := g.await(ctx, name, func(api.Server) bool { return true }); err != nil {
		return set, server, err
	}
	if _, err := g.Client.PutNode(ctx, api.Node{Name: "dev", Address: "127.0.0.1", Labels: set.NodeSelector}); err != nil {
		return set, server, err
	}
	server, err = g.await(ctx, name, func(s api.Server) bool { return s.State == api.ServerStarting })
	return set, server, err
}

// await waits until a set has just one server, and that is done.
func (g Game) await(ctx context.Context, set string, done func(api.Server) bool) (last api.Server, _ error) {
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	for version := ""; ; {
		list, err := g.Client.ServerPage(ctx, set, api.ServerFilter{}, api.Page{}, client.Watch(version, placeTimeout))
		if err != nil && last.Message != "" {
			return last, fmt.Errorf("the server gets no ports: %s", last.Message)
		} else if err != nil {
			return last, err
		}
		if version = list.Version; len(list.Items) == 1 {
			if last = list.Items[0]; done(last) {
				return last, nil
			}
		}
	}
}
