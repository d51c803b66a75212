package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// rollOut creates a set and then changes its build, with the default strategy and limits.
// The driver stands in for the agents. It frees no lease, so the set has no stopGrace.
func rollOut(ctx context.Context, d *driver, n int) (outcome, error) {
	// A default rollout starts up to a quarter more.
	if err := d.putSetNodes(ctx, n+n/4); err != nil {
		return outcome{}, err
	}
	created, err := d.measureBuild(ctx, n, "1.0")
	if err != nil {
		return outcome{}, err
	}
	rolled, err := d.measureBuild(ctx, n, "1.1")
	rolled.creation = created.elapsed
	return rolled, err
}

func (d *driver) measureBuild(ctx context.Context, n int, build string) (outcome, error) {
	work := func() error {
		_, err := d.PutSet(ctx, api.Set{
			Name: largeSet, Replicas: &n, StopGrace: new(api.Duration(0)),
			Strategy: &api.Strategy{}, Template: &api.Template{Build: build, Ports: gamePorts},
		})
		if err != nil {
			return err
		}
		return d.reportUntilReady(ctx, n)
	}
	return d.measure(ctx, work, func() error {
		isUpdated := func(s api.Server) bool { return s.Build == build && s.State == api.ServerReady }
		if err := expect(n, "Ready servers of the build", d.Servers(ctx, largeSet, api.ServerFilter{}), isUpdated); err != nil {
			return err
		}
		return d.member.checkLeases(ctx, n)
	})
}

// reportUntilReady reports each server of the large set Ready as soon as it is listed as Starting.
// It returns once the set has n Ready servers of its revision, and no others.
func (d *driver) reportUntilReady(ctx context.Context, n int) error {
	for {
		// The set is read first, so that the watch below ends if anything changes after this.
		set, err := d.Set(ctx, largeSet)
		if err != nil {
			return err
		}
		status := set.Status
		switch {
		case status.ReadyReplicas == n && status.UpdatedReplicas == n && status.Replicas == n && status.ShutdownReplicas == 0:
			return nil
		case status.StartingReplicas > 0:
			err = d.reportStarting(ctx)
		default:
			_, err = d.Set(ctx, largeSet, client.Watch(set.Version, 0))
		}
		if err != nil {
			return err
		}
	}
}

// reportStarting reports the large set's Starting servers Ready, as their agents would.
func (d *driver) reportStarting(ctx context.Context) error {
	const path = "/v1/sets/" + largeSet + "/servers"
	for cursor := ""; ; {
		// Only these two fields are decoded, to leave the cores to the member.
		var page api.List[struct {
			Name    string `json:"name"`
			Version string `json:"version"`
		}]
		query := url.Values{"state": {string(api.ServerStarting)}, "limit": {"5000"}}
		if cursor != "" {
			query.Set("cursor", cursor)
		}
		if err := d.send(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		err := inParallel(ctx, reportConns, len(page.Items), func(i int) error {
			report := fmt.Appendf(nil, `{"state":"Ready","ifVersion":%q,"uptime":"1ms"}`, page.Items[i].Version)
			return d.send(ctx, http.MethodPost, path+"/"+page.Items[i].Name, report, nil)
		})
		if cursor = page.Next; err != nil || cursor == "" {
			return err
		}
	}
}
