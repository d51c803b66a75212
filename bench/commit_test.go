package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// concurrencies returns the numbers of clients to measure with.
func concurrencies() []int {
	if testing.Short() {
		return []int{64}
	}
	return []int{1, 64, 256}
}

// An op is an allocate or a free, through one Raft group and onto its disk.
func BenchmarkShardCommit(b *testing.B) {
	for _, clients := range concurrencies() {
		b.Run(fmt.Sprintf("C=%d", clients), func(b *testing.B) {
			var entries, commands atomic.Int64
			s := openShard(b, func(n int, _ time.Duration) {
				entries.Add(1)
				commands.Add(int64(n))
			})
			run(b, load.Config{
				Dial:  func(ctx context.Context, _ string) (load.Conn, error) { return shardConn{ctx, s}, nil },
				Addrs: []string{"in-process"},
				Conns: clients,
			})
			b.ReportMetric(float64(commands.Load())/float64(entries.Load()), "ops/entry")
		})
	}
}

func openShard(b *testing.B, onCommit func(int, time.Duration)) *shard.Shard {
	dir := filepath.Join(b.TempDir(), "shard")
	if err := shard.Create(dir, stateWith(b, 0, 0), "only"); err != nil {
		b.Fatal(err)
	}
	_, transport := raft.NewInmemTransport("only")
	s, err := shard.Open(shard.Config{Dir: dir, Transport: transport, OnCommit: onCommit})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := s.Close(); err != nil {
			b.Error(err)
		}
	})
	for deadline := time.Now().Add(time.Minute); !s.Leading(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("the shard elects no leader")
		}
	}
	return s
}

// shardConn puts the load straight on a shard.
type shardConn struct {
	ctx   context.Context
	shard *shard.Shard
}

func (c shardConn) Allocate(node load.Node, id uint64) (uint16, error) {
	request := &raftfsm.Allocate{Node: node.String(), ID: strconv.FormatUint(id, 10), Ports: onePort}
	results, err := c.shard.Propose(c.ctx, request)
	if err == nil {
		err = results[0].Err()
	}
	if err != nil {
		return 0, err
	}
	return uint16(results[0].Lease(request.Node).Ports[0].HostPort), nil
}

func (c shardConn) Free(lease load.Lease) error {
	results, err := c.shard.Propose(c.ctx, &raftfsm.Free{Node: lease.Node.String(), ID: strconv.FormatUint(lease.ID, 10)})
	if err == nil && !results[0].Changed {
		err = fmt.Errorf("%s was not held", lease)
	}
	return err
}

func (shardConn) Close() error { return nil }
