package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const (
	testPrefix = "test/"
	// The near shard is on the member that leads the meta group. The far shard is on another.
	nearShard, farShard cluster.Group = 0, 1
)

var discard = slog.New(slog.DiscardHandler)

// keyOn returns a name for a node or a record, which begins with stem and belongs to a shard.
func keyOn(group cluster.Group, stem string) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint(stem, "-", i); cluster.Group(shard.Of(key, 2)) == group {
			return key
		}
	}
}

// testKind keeps its records in memory that both members share, so they outlast either.
type testKind struct {
	mu       sync.Mutex
	sessions [2]*Session
	wants    map[string]Want
	owned    map[LeaseRef]raftfsm.Owned
	ended    []LeaseRef
	refused  []*api.Error
	listings int
	// turnsDown is how many more leases are stopped as soon as they are granted.
	turnsDown int
	// overloaded is how many more calls of List and of Handle are refused with a 429.
	overloaded struct{ lists, handles int }
}

func groupOf(id string) cluster.Group {
	_, record := ownerOf(id)
	return cluster.Group(shard.Of(record, 2))
}

func (k *testKind) List(_ context.Context, session *Session) (owned []LeaseRef, _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.overloaded.lists > 0 {
		k.overloaded.lists--
		return nil, shard.ErrOverloaded
	}
	k.sessions[session.Group] = session
	k.listings++
	for name, want := range k.wants {
		if groupOf(name) == session.Group {
			session.Want(want)
		}
	}
	for lease := range k.owned {
		if groupOf(lease.ID) == session.Group {
			owned = append(owned, lease)
		}
	}
	return owned, nil
}

func (k *testKind) Handle(_ context.Context, session *Session, events []Event) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.overloaded.handles > 0 {
		k.overloaded.handles--
		return shard.ErrOverloaded
	}
	for _, event := range events {
		switch {
		case event.Granted != nil && k.turnsDown > 0:
			k.turnsDown--
			session.Stop(event.Lease.Stop(0))
		case event.Granted != nil:
			_, record := ownerOf(event.Lease.ID)
			want := k.wants[testPrefix+record]
			want.IDs = slices.DeleteFunc(slices.Clone(want.IDs), func(id string) bool { return id == event.Lease.ID })
			k.wants[want.Name], k.owned[event.Lease] = want, *event.Granted
			session.Want(want)
		case event.Refused != nil:
			k.refused = append(k.refused, event.Refused)
		case event.Node == nil:
			delete(k.owned, event.Lease)
			k.ended = append(k.ended, event.Lease)
		}
	}
	return nil
}

// locked returns what do makes of the kind.
func locked[T any](k *testKind, do func() T) T {
	k.mu.Lock()
	defer k.mu.Unlock()
	return do()
}

// testCluster is two members in this process, with real Raft on real files. Each group has one replica.
type testCluster struct {
	t         *testing.T
	kind      *testKind
	peers     map[string]string
	near, far *member
}

type member struct {
	*Scheduler
	id, dir string
	// stop does nothing if the member has stopped.
	stop func()
}

// newTestCluster makes the test parallel. The scheduler is not running yet.
func newTestCluster(t *testing.T) *testCluster {
	t.Parallel()
	port := portdtest.ReservePort(t)
	c := &testCluster{
		t: t, kind: &testKind{wants: map[string]Want{}, owned: map[LeaseRef]raftfsm.Owned{}},
		peers: map[string]string{"near": portdtest.Loopback(port), "far": portdtest.Loopback(port + 1)},
	}
	c.near, c.far = c.newMember("near", cluster.Meta, nearShard), c.newMember("far", farShard)
	c.run(c.far)
	return c
}

func (c *testCluster) newMember(id string, groups ...cluster.Group) *member {
	identity := datadir.Identity{ID: id, Cluster: "test", Shards: 2, Replicas: map[string]string{}, FeatureLevel: cluster.Level2, Peers: c.peers}
	for _, group := range groups {
		identity.Replicas[group.String()] = id
	}
	var first raftfsm.FSM
	first.Execute(time.Time{}, defaultRange(c.t, 2000))
	m := &member{id: id, dir: c.t.TempDir()}
	dir := portdtest.Must(datadir.Open(m.dir))(c.t)
	portdtest.NoError(c.t, dir.Create(identity, func(state string) (err error) {
		for _, group := range groups {
			err = errors.Join(err, shard.Create(group.Dir(state), &first, raft.ServerID(id)))
		}
		return err
	}))
	portdtest.NoError(c.t, dir.Close())
	c.open(m)
	return m
}

// open has a member answer its peers, as it does before its kinds are registered.
func (c *testCluster) open(m *member) {
	t := c.t
	dir := portdtest.Must(datadir.Open(m.dir))(t)
	port := peer.Serve(portdtest.Must(net.Listen("tcp", c.peers[m.id]))(t), peer.Plain, m.id, c.peers[m.id], discard)
	opened := portdtest.Must(cluster.Open(cluster.Config{Dir: dir, Port: port, Log: discard, OnFailure: func(err error) { t.Error(err) }}))(t)
	m.Scheduler = New(opened, team.New(opened), discard)
	m.stop = sync.OnceFunc(func() { portdtest.NoError(t, errors.Join(opened.Close(), port.Close(), dir.Close())) })
	t.Cleanup(m.stop)
}

// run registers the kind with a member's scheduler, and runs that until the test ends.
func (c *testCluster) run(m *member) {
	s, done := m.Scheduler, make(chan error)
	s.Register(testPrefix, c.kind)
	go func() { done <- s.Run(c.t.Context()) }()
	c.t.Cleanup(func() { portdtest.NoError(c.t, <-done) })
}

// schedule starts the scheduler at the meta group's leader.
func (c *testCluster) schedule() { c.run(c.near) }

func (c *testCluster) restartFar() {
	c.open(c.far)
	c.run(c.far)
}

func (c *testCluster) propose(node string, commands ...raftfsm.Command) []raftfsm.Result {
	c.t.Helper()
	results := portdtest.Must(c.near.cluster.Propose(c.t.Context(), c.near.cluster.ShardOf(node), commands...))(c.t)
	for _, result := range results {
		portdtest.NoError(c.t, result.Err())
	}
	return results
}

// addNode registers a node on a shard, whose label "name" is its name.
func (c *testCluster) addNode(group cluster.Group) string {
	name := keyOn(group, "node")
	node := api.Node{Name: name, Address: name + ".example", Labels: api.Labels{"name": name}}
	portdtest.NoError(c.t, node.Normalize())
	c.propose(name, &raftfsm.PutNode{Node: node})
	return name
}

// plant grants leases without the scheduler, as if an earlier one had. No record owns them yet.
func (c *testCluster) plant(node, record string, count int) (leases []LeaseRef) {
	var places []raftfsm.Command
	for i := range count {
		places = append(places, &raftfsm.Place{Lease: raftfsm.Allocate{Node: node, ID: fmt.Sprint(testPrefix, record, "/", i), Ports: normalPorts(c.t, api.Port{})}})
	}
	for _, result := range c.propose(node, places...) {
		leases = append(leases, RefOf(result.Lease(node)))
	}
	return leases
}

// own makes the records own leases from their next listing on.
func (c *testCluster) own(leases ...LeaseRef) []LeaseRef {
	c.kind.mu.Lock()
	defer c.kind.mu.Unlock()
	for _, lease := range leases {
		c.kind.owned[lease] = raftfsm.Owned{}
	}
	return leases
}

func (c *testCluster) free(leases ...LeaseRef) {
	var frees []raftfsm.Command
	for _, lease := range leases {
		frees = append(frees, lease.Stop(0))
	}
	c.propose(leases[0].Node, frees...)
}

// want has a record ask for one lease on a node.
func (c *testCluster) want(record, node string, overflow bool) {
	name := testPrefix + record
	want := Want{Name: name, IDs: []string{name}, Ports: normalPorts(c.t, api.Port{}), Selector: api.Labels{"name": node}, Scheduling: api.Packed, Overflow: overflow}
	c.kind.mu.Lock()
	defer c.kind.mu.Unlock()
	c.kind.wants[name] = want
	c.kind.sessions[groupOf(name)].Want(want)
}

// awaitGrant returns the lease that a record has asked for.
func (c *testCluster) awaitGrant(record string) (granted raftfsm.Owned) {
	c.t.Helper()
	c.await("a grant to "+record, func() bool {
		for lease, owned := range locked(c.kind, func() map[LeaseRef]raftfsm.Owned { return maps.Clone(c.kind.owned) }) {
			if lease.ID == testPrefix+record {
				granted = owned
			}
		}
		return granted.Lease.ID != ""
	})
	return granted
}

// grant returns once a whole round has run, and its events have been handled.
func (c *testCluster) grant(record, node string) raftfsm.Owned {
	c.t.Helper()
	c.want(record, node, false)
	return c.awaitGrant(record)
}

func (c *testCluster) await(what string, happened func() bool) {
	c.t.Helper()
	portdtest.Eventually(c.t, func() error {
		if !happened() {
			return errors.New("waiting for " + what)
		}
		return nil
	})
}

func (c *testCluster) view(group cluster.Group) *raftfsm.View {
	return []*member{nearShard: c.near, farShard: c.far}[group].cluster.Replica(group).Local()
}

func (c *testCluster) held(lease LeaseRef) (raftfsm.Owned, bool) {
	return c.view(c.near.cluster.ShardOf(lease.Node)).Owned(lease.Node, lease.ID)
}

func (c *testCluster) isHeld(lease LeaseRef) bool {
	_, held := c.held(lease)
	return held
}

func (c *testCluster) ended() []LeaseRef {
	return locked(c.kind, func() []LeaseRef { return slices.Clone(c.kind.ended) })
}

// failures counts the times that a worker has failed.
func (c *testCluster) failures() int {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c.near.cluster.ControllerFailures(controllerName))
	return int(portdtest.Must(registry.Gather())(c.t)[0].Metric[0].Counter.GetValue())
}
