package main

import (
	"context"
	"errors"
	"flag"
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
)

const serveEtcdCommand = "serve-etcd"

// An etcdMember says where one member listens.
type etcdMember struct {
	name string
	port int // for gRPC clients; the next two are for peers and for HTTP
}

const portsPerEtcdMember = 3

func (m etcdMember) clientAddr() string { return loopbackAddr(m.port) }

func (m etcdMember) url(offset int) url.URL {
	return url.URL{Scheme: "http", Host: loopbackAddr(m.port + offset)}
}

func (m etcdMember) clientURL() url.URL { return m.url(0) }
func (m etcdMember) peerURL() url.URL   { return m.url(1) }
func (m etcdMember) httpURL() url.URL   { return m.url(2) }

// clusterEntry is m's part of etcd's initial cluster.
func (m etcdMember) clusterEntry() string {
	peer := m.peerURL()
	return m.name + "=" + peer.String()
}

// serveEtcd runs one member, with etcd's default durability and batching.
func serveEtcd(ctx context.Context, args []string) error {
	cfg := embed.NewConfig()
	var member etcdMember
	flags := flag.NewFlagSet(serveEtcdCommand, flag.ContinueOnError)
	flags.StringVar(&member.name, "name", "", "the member's name")
	flags.IntVar(&member.port, "port", 0, "the first of the member's ports")
	flags.StringVar(&cfg.Dir, "data-dir", "", "the member's directory")
	flags.StringVar(&cfg.InitialCluster, "cluster", "", "NAME=PEER-URL of every member")
	if err := flags.Parse(args); err != nil {
		return err
	}
	cfg.Name = member.name
	cfg.ListenClientUrls = []url.URL{member.clientURL()}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	cfg.ListenPeerUrls = []url.URL{member.peerURL()}
	cfg.AdvertisePeerUrls = cfg.ListenPeerUrls
	// With HTTP on a port of its own, gRPC is served without a multiplexer in the way.
	cfg.ListenClientHttpUrls = []url.URL{member.httpURL()}
	cfg.LogLevel = "error"

	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	defer server.Close()
	select {
	case err := <-server.Err():
		return err
	case <-server.Server.StopNotify():
		return errors.New("etcd stopped by itself")
	case <-ctx.Done():
		return nil
	}
}
