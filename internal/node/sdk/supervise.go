package sdk

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/portd/portd/internal/node/supervisor"
)

// Verb is the first argument of a supervisor that has a listener. The second is its directory.
const Verb = "keep-with-sdk"

// The files that a listener adds to its supervisor's directory.
const (
	configFile = "sdk.json"
	// relaySocket is where the agent connects. Only its user can enter the directory.
	relaySocket = "sdk.sock"
	// lastCallsFile has the calls that portd had not answered when the game ended.
	lastCallsFile = "sdk-calls.json"
)

// acceptPause follows a failure to accept the agent, as when no file descriptor is left.
const acceptPause = 100 * time.Millisecond

func fileIn(dir supervisor.Dir, name string) string { return filepath.Join(string(dir), name) }

// Start starts a task under a supervisor that serves the SDK on the sockets, which the caller
// still closes. They are open before the game starts, so it never finds them closed.
func Start(dir supervisor.Dir, task supervisor.Task, config Config, sockets Sockets) (none supervisor.Started, _ error) {
	text, err := json.Marshal(config)
	if err != nil {
		return none, err
	}
	if err := os.WriteFile(fileIn(dir, configFile), text, 0o600); err != nil {
		return none, err
	}
	var relays *net.UnixListener
	if err := withSocketPath(dir, func(path string) (err error) {
		relays, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	}); err != nil {
		return none, err
	}
	relays.SetUnlinkOnClose(false)
	defer relays.Close()

	extension := supervisor.Extension{Verb: Verb}
	for _, port := range []interface{ File() (*os.File, error) }{sockets.GRPC, sockets.HTTP, relays} {
		file, err := port.File()
		if err != nil {
			return none, err
		}
		defer file.Close()
		extension.Files = append(extension.Files, file)
	}
	return dir.StartWith(task, extension)
}

// Supervise is the main function of a supervisor that [Start] has started.
func Supervise(dir supervisor.Dir) error {
	var config Config
	grpc, grpcErr := inherit(0)
	rest, restErr := inherit(1)
	relays, relaysErr := inherit(2)
	if err := cmp.Or(readJSON(fileIn(dir, configFile), &config), grpcErr, restErr, relaysErr); err != nil {
		return fmt.Errorf("starting the SDK: %w", err)
	}
	listener := NewListener(config)
	stop := listener.Serve(grpc, rest)
	go func() {
		for {
			if conn, err := relays.Accept(); err == nil {
				listener.ServeRelay(conn)
			} else {
				time.Sleep(acceptPause)
			}
		}
	}()
	return supervisor.Supervise(dir, supervisor.Hooks{
		Stopping: listener.NoteStop,
		Ended: func() {
			stop()
			if err := saveLastCalls(dir, listener.Undelivered()); err != nil {
				fmt.Fprintln(os.Stderr, "portd: the game's last calls are lost:", err)
			}
		},
	})
}

// inherit returns one of the listeners that Start has passed on, as a copy that the game does not inherit.
func inherit(index int) (net.Listener, error) {
	file := supervisor.InheritedFile(index)
	defer file.Close()
	return net.FileListener(file)
}

func saveLastCalls(dir supervisor.Dir, calls []Call) error {
	if len(calls) == 0 {
		return nil
	}
	text, err := json.Marshal(calls)
	if err != nil {
		return err
	}
	return os.WriteFile(fileIn(dir, lastCallsFile), text, 0o600)
}

// LastCalls returns the calls that portd had not answered when a game ended.
func LastCalls(dir supervisor.Dir) (calls []Call, _ error) {
	err := readJSON(fileIn(dir, lastCallsFile), &calls)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return calls, err
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// Dial connects a relay to the listener of a supervisor.
func Dial(dir supervisor.Dir) (conn net.Conn, _ error) {
	err := withSocketPath(dir, func(path string) (err error) {
		conn, err = net.Dial("unix", path)
		return err
	})
	return conn, err
}
