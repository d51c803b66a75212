package shard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	parent, err := os.MkdirTemp("", "shard")
	check(err)
	defer func() { check(os.RemoveAll(parent)) }()

	dir := filepath.Join(parent, "0")
	check(shard.Create(dir, new(raftfsm.FSM), "a"))
	_, transport := raft.NewInmemTransport("a")
	s, err := shard.Open(shard.Config{Dir: dir, Transport: transport})
	check(err)
	defer func() { check(s.Close()) }()
	for !s.Leading() {
		time.Sleep(time.Millisecond)
	}

	ctx := context.Background()
	_, err = s.Propose(ctx, raftfsm.Txn{{Record: raftfsm.Record{Kind: "note", Name: "hello", Value: "on disk"}}})
	check(err)
	view, err := s.Read(ctx)
	check(err)
	fmt.Println(view.Record("note", "hello").Value)
	// Output: on disk
}
