package main

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"

	"github.com/portd/portd/bench/internal/load"
)

// portdWith starts portd as shipped, but for the given flags.
func portdWith(flags ...string) func(context.Context, *lab) (deployment, error) {
	return func(ctx context.Context, l *lab) (deployment, error) {
		binary, err := exec.LookPath(l.portd)
		if err != nil {
			return deployment{}, fmt.Errorf("-portd must name a built binary: %w", err)
		}
		build, err := buildinfo.ReadFile(binary)
		if err != nil {
			return deployment{}, err
		}
		port, err := freePorts(2) // the API's, then the peers'
		if err != nil {
			return deployment{}, err
		}
		addr := loopbackAddr(port)
		p, err := launchPortd(l, addr, flags)
		if err != nil {
			return deployment{}, err
		}
		return deployment{
			version: build.Main.Version + ", built with " + build.GoVersion,
			addrs:   []string{addr},
			dial:    load.DialPortd,
		}, p.await(ctx, readyz(addr))
	}
}

func launchPortd(l *lab, addr string, flags []string) (*process, error) {
	dir, err := l.dataDir()
	if err != nil {
		return nil, err
	}
	return l.launch("portd", l.portd, append([]string{"serve", "--data-dir", dir, "--listen", addr}, flags...)...)
}

// readyz returns a probe of the HTTP server at addr.
func readyz(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/readyz", http.NoBody)
		if err != nil {
			return err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("/readyz answered %s: %s", response.Status, body)
		}
		return errors.Join(err, response.Body.Close())
	}
}
