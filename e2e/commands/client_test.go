package commands

import (
	"errors"
	"iter"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

func count[T any](t *testing.T, items iter.Seq2[T, error]) (n int) {
	t.Helper()
	for item, err := range items {
		must(item, err)(t)
		n++
	}
	return n
}

func clientOf(t *testing.T, members ...*portdtest.Member) *client.Client {
	config := client.Config{RetryFor: portdtest.Patience}
	for _, m := range members {
		config.Addrs = append(config.Addrs, m.Addr)
	}
	return must(client.New(config))(t)
}

func onePort(id string) api.AllocateRequest {
	return api.AllocateRequest{Node: node, ID: id, Ports: []api.Port{{}}}
}

func TestClientOnLeases(t *testing.T) {
	t.Parallel()
	c, ctx := clientOf(t, portdtest.Serve(t)), t.Context()
	lease := must(c.Allocate(ctx, onePort("a/b & c")))(t)
	portdtest.Equal(t, "the holder", must(c.Port(ctx, node, portOf(lease), client.Stale()))(t).Holders[0].Holder, lease.ID)
	portdtest.Equal(t, "missing", must(c.Renew(ctx, node, lease.ID, "gone"))(t).Missing, []string{"gone"})
	portdtest.Equal(t, "fits", must(c.Fit(ctx, api.FitRequest{Ports: []api.Port{{HostPort: portOf(lease)}}}))(t)[0].Fits, false)
	portdtest.Equal(t, "kept", must(c.Sync(ctx, api.SyncRequest{Node: node, Leases: []api.Lease{lease}}))(t).Kept, []string{lease.ID})

	var ops []api.BatchOp
	for i := range api.DefaultLimit {
		ops = append(ops, api.BatchOp{Allocate: new(onePort(strconv.Itoa(i)))})
	}
	portdtest.Equal(t, "results", len(must(c.Batch(ctx, ops...))(t)), len(ops))
	portdtest.Equal(t, "leases of two pages", count(t, c.Leases(ctx, api.LeaseFilter{})), len(ops)+1)

	filter := api.LeaseFilter{Node: node, ID: lease.ID}
	version := must(c.LeasePage(ctx, filter, api.Page{}))(t).Version
	var freeing errgroup.Group
	freeing.Go(func() error {
		_, err := c.Free(ctx, api.FreeRequest{Node: node, ID: lease.ID, Serial: &lease.Serial})
		return err
	})
	portdtest.Equal(t, "leases after a watch", count(t, c.Leases(ctx, filter, client.Watch(version, portdtest.Patience))), 0)
	portdtest.NoError(t, freeing.Wait())
	portdtest.Fails(t, c.KeepAlive(ctx, lease), client.ErrLeaseLost)
}

func TestClientOnObjects(t *testing.T) {
	t.Parallel()
	c, ctx := clientOf(t, portdtest.Serve(t)), t.Context()
	must(c.PutRange(ctx, api.Range{Name: "Voice", Ports: "10-20"}))(t)
	must(c.PatchRange(ctx, "voice", []byte(`{"cooldown":"1s"}`)))(t)
	portdtest.Equal(t, "the cooldown", must(c.Range(ctx, "voice"))(t).Cooldown, api.Duration(time.Second))
	portdtest.Equal(t, "ranges", count(t, c.Ranges(ctx)), 3)

	placement := must(c.PutPlacement(ctx, api.Placement{Name: "p", Ports: []api.Port{{Range: "voice"}}, Overflow: true}))(t)
	portdtest.Equal(t, "the state", placement.State, api.Pending)
	must(c.PutNode(ctx, api.Node{Name: node, HeartbeatTTL: api.Duration(time.Hour)}))(t)
	portdtest.Equal(t, "ready", must(c.Heartbeat(ctx, node))(t).Ready, true)
	portdtest.Eventually(t, func() error {
		if placement = must(c.Placement(ctx, "p", client.Watch(placement.Version, time.Second)))(t); placement.Node != node {
			return errors.New("the placement has not moved")
		}
		return nil
	})
	portdtest.Equal(t, "placements", count(t, c.Placements(ctx)), 1)
	portdtest.Equal(t, "cordoned", must(c.PatchNode(ctx, node, []byte(`{"cordoned":true}`)))(t).Cordoned, true)

	_, err := c.DeleteNode(ctx, node)
	portdtest.Fails(t, err, api.ErrConflict)
	portdtest.Equal(t, "deleted", []bool{must(c.DeletePlacement(ctx, "p"))(t), must(c.ForceDeleteNode(ctx, node))(t), must(c.DeleteRange(ctx, "voice"))(t)},
		[]bool{true, true, true})
	_, err = c.Node(ctx, node)
	portdtest.Fails(t, err, api.ErrNotFound)
}

func TestClientOnSets(t *testing.T) {
	t.Parallel()
	c, ctx := clientOf(t, portdtest.Serve(t)), t.Context()
	must(c.PutNode(ctx, api.Node{Name: node}))(t)
	must(c.PutSet(ctx, api.Set{Name: "Lobby", Template: &api.Template{Ports: []api.Port{{}}}}))(t)
	portdtest.Equal(t, "replicas", *must(c.ScaleSet(ctx, "lobby", 2))(t).Replicas, 2)
	var starting api.List[api.Server]
	for end := time.Now().Add(portdtest.Patience); len(starting.Items) < 2 && time.Now().Before(end); {
		starting = must(c.ServerPage(ctx, "lobby", api.ServerFilter{State: api.ServerStarting, Node: node}, api.Page{}, client.Watch(starting.Version, time.Second)))(t)
	}
	portdtest.Equal(t, "servers elsewhere", count(t, c.Servers(ctx, "lobby", api.ServerFilter{Node: "n2"})), 0)

	claim, name := api.ClaimRequest{Sets: []string{"lobby"}, ID: "match"}, starting.Items[0].Name
	portdtest.Fails(t, portdtest.ErrorOf(c.Claim(ctx, claim)), api.ErrNoServerReady)
	must(c.ChangeServer(ctx, "lobby", name, api.ServerChange{State: api.ServerReady}))(t)
	portdtest.Equal(t, "the claimed one", must(c.Claim(ctx, claim))(t).Name, name)
	portdtest.Equal(t, "its state", must(c.Server(ctx, "lobby", name))(t).State, api.ServerAllocated)
	portdtest.Fails(t, portdtest.ErrorOf(c.Server(ctx, "../nodes", name)), api.ErrInvalid)

	policy := api.Policy{Type: api.PolicyBuffer, Buffer: &api.BufferPolicy{BufferSize: api.BufferSize{Value: 1}, MaxReplicas: 2}}
	must(c.PutAutoscaler(ctx, api.Autoscaler{Name: "lobby", Policy: policy}))(t)
	must(c.PatchAutoscaler(ctx, "lobby", []byte(`{"scaleDownDelay":"1s"}`)))(t)
	portdtest.Equal(t, "the delay", must(c.Autoscaler(ctx, "lobby"))(t).ScaleDownDelay, api.Duration(time.Second))
	portdtest.Equal(t, "sets and autoscalers", []int{count(t, c.Sets(ctx)), count(t, c.Autoscalers(ctx))}, []int{1, 1})
	portdtest.Equal(t, "deleted", []bool{must(c.DeleteAutoscaler(ctx, "lobby"))(t), must(c.DeleteSet(ctx, "lobby"))(t)}, []bool{true, true})
	portdtest.Equal(t, "deleting", must(c.Set(ctx, "lobby"))(t).Deleting, true)
}

func TestClientRidesOutTheLossOfAMember(t *testing.T) {
	t.Parallel()
	const workers, each = 8, 25
	members := portdtest.ServeCluster(t, 3)
	c, ctx := clientOf(t, members...), t.Context()
	var load errgroup.Group
	granted := make(chan struct{}, workers*each)
	for worker := range workers {
		load.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				_, err = c.Allocate(ctx, onePort(strconv.Itoa(worker*each+i)))
				granted <- struct{}{}
			}
			return err
		})
	}
	<-granted
	members[0].Kill()
	portdtest.NoError(t, load.Wait())
	portdtest.Equal(t, "leases", count(t, c.Leases(ctx, api.LeaseFilter{})), workers*each)
}

func TestKeepAliveTellsALaterLeaseFromItsOwn(t *testing.T) {
	t.Parallel()
	c, ctx := clientOf(t, portdtest.Serve(t)), t.Context()
	first := must(c.Allocate(ctx, onePort("call")))(t)
	must(c.Free(ctx, api.FreeRequest{Node: node, ID: "call"}))(t)
	second := must(c.Allocate(ctx, onePort("call")))(t)

	both := api.RenewRequest{Node: node, IDs: []string{"call", "call"}, Serials: []uint64{first.Serial, second.Serial}}
	portdtest.Equal(t, "the renewal of both", must(c.RenewWith(ctx, both))(t), api.RenewResponse{Renewed: 1, Missing: []string{"call"}})
	portdtest.Fails(t, c.KeepAlive(ctx, first), client.ErrLeaseLost)
	both.Serials = both.Serials[:1]
	portdtest.Fails(t, portdtest.ErrorOf(c.RenewWith(ctx, both)), api.ErrInvalid, "one for each")
}

func TestRenewalWithSerialsWorksThroughAReleasedMember(t *testing.T) {
	t.Parallel()
	m := portdtest.NewMember(t)
	m.Program = portdtest.Released(t)
	m.Restart()
	c := clientOf(t, m)
	lease := must(c.Allocate(t.Context(), onePort("call")))(t)
	renewal := api.RenewRequest{Node: node, IDs: []string{lease.ID}, Serials: []uint64{lease.Serial}}
	portdtest.Equal(t, "renewed", must(c.RenewWith(t.Context(), renewal))(t).Renewed, 1)
}
