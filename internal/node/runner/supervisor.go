package runner

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/portd/portd/internal/node/proctree"
)

// portd run starts its command through a supervisor, which is a second process of this program.
// A process cannot clean up after its own kill -9, so each of the two kills the command's tree
// if the other dies. They talk over a socket: run sends a task and then requests, and the
// supervisor sends events.

// Verb is the hidden subcommand that must call [Supervise].
const Verb = "supervise"

type task struct {
	Command proctree.Command
	Mark    proctree.Mark
}

// request asks the supervisor to send Signal or, if that is zero, to terminate the tree with Grace.
type request struct {
	Signal syscall.Signal
	Grace  time.Duration
}

type eventKind int

const (
	notStarted eventKind = iota + 1
	commandExited
	// othersRemain follows commandExited if processes of the tree outlive the command by noticeDelay.
	othersRemain
	treeEnded
)

type event struct {
	Kind   eventKind
	Status int
	Error  string
}

// Supervise is the main function of a supervisor. descriptor is its socket to run.
func Supervise(descriptor int) error {
	// Signals are caught and dropped: run gets the same ones, and decides what to do.
	_, stopCatching := catchSignals()
	defer stopCatching()
	syscall.CloseOnExec(descriptor)
	socket := os.NewFile(uintptr(descriptor), "the socket of run")
	requests, events := gob.NewDecoder(socket), gob.NewEncoder(socket)
	var t task
	if err := requests.Decode(&t); err != nil {
		return fmt.Errorf("reading the command: %w", err)
	}

	// The command stays in the group of run, so that a terminal and job control treat the two as one.
	command := exec.Command(t.Command.Args[0], t.Command.Args[1:]...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = t.Command.Env, os.Stdin, os.Stdout, os.Stderr
	tree, err := proctree.StartTree(command, proctree.Options{Mark: t.Mark})
	if err != nil {
		return events.Encode(event{Kind: notStarted, Error: err.Error()})
	}
	// The supervisor leaves that group, to outlive a kill -9 of all of it.
	_, _ = syscall.Setsid() // fails only in a group's leader
	go serveRequests(requests, tree)

	// If run has gone, there is nobody to tell.
	_ = events.Encode(event{Kind: commandExited, Status: <-tree.Exited})
	select {
	case <-tree.Ended:
	case <-time.After(noticeDelay):
		_ = events.Encode(event{Kind: othersRemain})
		<-tree.Ended
	}
	_ = events.Encode(event{Kind: treeEnded})
	return nil
}

func serveRequests(requests *gob.Decoder, tree *proctree.Tree) {
	for {
		var o request
		err := requests.Decode(&o)
		switch {
		case err != nil:
			// Run has gone, and nobody renews the lease.
			tree.KillAfter(0)
			return
		case o.Signal != 0:
			tree.Signal(o.Signal)
		default:
			tree.Terminate(o.Grace)
		}
	}
}
