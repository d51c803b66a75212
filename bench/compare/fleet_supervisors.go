package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

// loggingGame writes 1.3 MB of output, all of which passes through its supervisor. It then notes
// its supervisor's process id in the directory $0. Nothing else would end it if this program were killed.
const loggingGame = `seq 200000; echo $PPID >"$0/$PORTD_SERVER"; exec sleep 600`

// callsToSDK holds a watch open over gRPC, and makes 700 calls over REST.
const callsToSDK = `set -e; sdk=127.0.0.1:{sdk-http}
printf '\0\0\0\0\0' | curl -s --http2-prior-knowledge -H content-type:application/grpc --data-binary @- \
	127.0.0.1:{sdk-grpc}/agones.dev.sdk.SDK/WatchGameServer &
curl -sf --fail-early -d {} $sdk/ready "$sdk/health?[1-499]"
curl -sf --fail-early -X PUT -d '{"key":"phase","value":"lobby"}' "$sdk/metadata/label?[1-100]"
curl -sf --fail-early "$sdk/gameserver?[1-100]"
`

// measureSupervisors has a real agent, with a flag, start servers that run a script. It returns the mean of their supervisors' own memory.
func measureSupervisors(flag, script string) func(context.Context, *driver, int) (outcome, error) {
	return func(ctx context.Context, d *driver, n int) (outcome, error) {
		return supervisorMemory(ctx, d, n, flag, script)
	}
}

func supervisorMemory(ctx context.Context, d *driver, n int, flag, script string) (result outcome, err error) {
	if _, err := processOwnMemory(os.Getpid()); err != nil { // a system that cannot tell should say so at once
		return result, err
	}
	pidDir, err := d.lab.dataDir()
	if err != nil {
		return result, err
	}
	stop, err := d.runRealAgent(ctx, d.member.addr(), n, flag, "--", "sh", "-c", script, pidDir)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	err = poll(ctx, func() (err error) {
		result.ownMemory, err = meanOwnMemory(pidDir, n)
		return err
	})
	return result, err
}

// startedServers returns the files of a directory in which each server leaves one, or an error unless there are n.
func startedServers(dir string, n int) ([]os.DirEntry, error) {
	files, err := os.ReadDir(dir)
	if err == nil && len(files) != n {
		err = fmt.Errorf("%d servers of %d have started", len(files), n)
	}
	return files, err
}

// meanOwnMemory reads the processes whose ids are in the n files of a directory.
func meanOwnMemory(pidDir string, n int) (mean float64, _ error) {
	files, err := startedServers(pidDir, n)
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(pidDir, file.Name()))
		if err != nil {
			return 0, err
		}
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return 0, err
		}
		bytes, err := processOwnMemory(pid)
		if err != nil {
			return 0, err
		}
		mean += float64(bytes) / float64(n)
	}
	return mean, nil
}

// runRealAgent starts portd agent, with further arguments, for a new set of n servers.
// Servers outlive their agent, so stop deletes the set first.
func (d *driver) runRealAgent(ctx context.Context, addr string, n int, args ...string) (stop func() error, _ error) {
	stateDir, err := d.lab.dataDir()
	if err != nil {
		return nil, err
	}
	if _, err := d.PutSet(ctx, api.Set{Name: largeSet, Replicas: &n, Template: &api.Template{Ports: gamePorts, Health: &api.Health{Disabled: true}}}); err != nil {
		return nil, err
	}
	flags := []string{"agent", "--addr", addr, "--node", numbered("node", 0), "--set", largeSet, "--state-dir", stateDir}
	agent, err := d.lab.launch("agent", d.lab.portd, append(flags, args...)...)
	if err != nil {
		return nil, err
	}
	return func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
		defer cancel()
		_, err := d.ForceDeleteSet(ctx, largeSet)
		if err == nil {
			err = poll(ctx, func() error { return d.member.checkLeases(ctx, 0) })
		}
		return errors.Join(err, d.lab.kill(agent))
	}, nil
}
