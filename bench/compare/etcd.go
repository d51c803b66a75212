package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/portd/portd/internal/cli/bench/load"
)

func newGRPCClient(addr string) (*grpc.ClientConn, error) {
	// Fixed windows spare both sides the pings that gRPC sizes them with.
	const window = 1 << 20
	return grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithStaticStreamWindowSize(window))
}

// isTransientInEtcd also takes a proposal that Raft has dropped, for which etcd has no code.
func isTransientInEtcd(err error) bool {
	failure := status.Convert(err)
	return failure.Code() == codes.Unavailable || failure.Message() == "raft proposal dropped"
}

// An etcdPicker chooses ports, since a transaction cannot search for one. All
// connections share its cursors, so a pick is almost never taken and an op
// stays one transaction. Clients on separate machines would collide more.
type etcdPicker struct {
	cursors [load.DefaultNodes]atomic.Uint32
}

func (p *etcdPicker) next(node load.Node) uint16 {
	return uint16(firstPort + p.cursors[node].Add(1)%rangeSize)
}

func (p *etcdPicker) dial(_ context.Context, addr string, _ tuning) (load.Conn, error) {
	conn, err := newGRPCClient(addr)
	if err != nil {
		return nil, err
	}
	return &etcdConn{conn: conn, kv: pb.NewKVClient(conn), picker: p}, nil
}

// An etcdConn keeps one key for each held port, whose value is the lease id. It
// calls gRPC directly, without the retry and balancing layers of etcd's client.
type etcdConn struct {
	conn   *grpc.ClientConn
	kv     pb.KVClient
	picker *etcdPicker
}

func (c *etcdConn) Allocate(node load.Node, id uint64) (uint16, error) {
	for range rangeSize {
		lease := load.Lease{Node: node, ID: id, Port: c.picker.next(node)}
		key, value := etcdEntry(lease)
		absent := &pb.Compare{Key: key, Target: pb.Compare_CREATE, TargetUnion: &pb.Compare_CreateRevision{}}
		put := &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: value}}
		if granted, err := c.transact(absent, &pb.RequestOp{Request: put}); granted || err != nil {
			return lease.Port, err
		}
	}
	return 0, errors.New("the range is exhausted")
}

func (c *etcdConn) Free(lease load.Lease) error {
	key, value := etcdEntry(lease)
	ours := &pb.Compare{Key: key, Target: pb.Compare_VALUE, TargetUnion: &pb.Compare_Value{Value: value}}
	remove := &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}
	freed, err := c.transact(ours, &pb.RequestOp{Request: remove})
	if err == nil && !freed {
		return load.ErrNotHeld
	}
	return err
}

func (c *etcdConn) Close() error { return c.conn.Close() }

// transact applies op if the condition holds. Close interrupts it.
func (c *etcdConn) transact(condition *pb.Compare, op *pb.RequestOp) (applied bool, err error) {
	txn := &pb.TxnRequest{Compare: []*pb.Compare{condition}, Success: []*pb.RequestOp{op}}
	response, err := c.kv.Txn(context.Background(), txn)
	return response.GetSucceeded(), err
}

func etcdEntry(lease load.Lease) (key, value []byte) {
	key = lease.Node.AppendName(make([]byte, 0, len("n999/65535")))
	key = strconv.AppendUint(append(key, '/'), uint64(lease.Port), 10)
	return key, load.AppendID(nil, lease.ID)
}
