package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// An etcdCluster takes its load at the leader, where etcd is fastest.
type etcdCluster []etcdMember

// etcdOf starts a cluster with a process for each name.
func etcdOf(names []string) func(context.Context, *lab) (deployment, error) {
	return func(ctx context.Context, l *lab) (deployment, error) {
		port, err := freePorts(len(names) * portsPerEtcdMember)
		if err != nil {
			return deployment{}, err
		}
		var c etcdCluster
		for i, name := range names {
			c = append(c, etcdMember{name: name, port: port + i*portsPerEtcdMember})
		}
		processes := make([]*process, len(c))
		for i, m := range c {
			if processes[i], err = c.launch(l, m); err != nil {
				return deployment{}, err
			}
		}
		var status *pb.StatusResponse
		for i, m := range c {
			err := processes[i].await(ctx, func(ctx context.Context) (err error) {
				if status, err = etcdStatus(ctx, m.clientAddr()); err == nil && status.GetLeader() == 0 {
					return errors.New("no leader")
				}
				return err
			})
			if err != nil {
				return deployment{}, fmt.Errorf("member %s: %w", m.name, err)
			}
		}
		return deployment{version: status.GetVersion(), locate: c.locateLeader, dial: new(etcdPicker).dial, cannotYield: true, isTransient: isTransientInEtcd}, nil
	}
}

func (c etcdCluster) launch(l *lab, member etcdMember) (*process, error) {
	dir, err := l.dataDir()
	if err != nil {
		return nil, err
	}
	var entries []string
	for _, m := range c {
		entries = append(entries, m.clusterEntry())
	}
	return l.launch("etcd", l.self, serveEtcdCommand,
		"-name", member.name, "-port", strconv.Itoa(member.port), "-data-dir", dir, "-cluster", strings.Join(entries, ","))
}

func (c etcdCluster) locateLeader(ctx context.Context) ([]string, error) {
	for _, m := range c {
		status, err := etcdStatus(ctx, m.clientAddr())
		if err != nil {
			return nil, err
		}
		if status.GetLeader() == status.GetHeader().GetMemberId() {
			return []string{m.clientAddr()}, nil
		}
	}
	return nil, errors.New("etcd has no leader")
}

func etcdStatus(ctx context.Context, addr string) (*pb.StatusResponse, error) {
	conn, err := newGRPCClient(addr)
	if err != nil {
		return nil, err
	}
	status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	return status, errors.Join(err, conn.Close())
}
