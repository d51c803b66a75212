package scheduler

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// slowKind calls wait before each listing.
type slowKind struct {
	*testKind
	wait func(*Session)
}

func (k slowKind) List(ctx context.Context, session *Session) ([]LeaseRef, error) {
	k.wait(session)
	return k.testKind.List(ctx, session)
}

func TestAListingForAnEarlierFenceDoesNotTakeAKindsSession(t *testing.T) {
	c := newTestCluster(t)
	c.near.started.Store(true)
	fence := func() fenceRef {
		return portdtest.Must(c.near.Fence(t.Context(), nearShard, controllerName, 1))(t).fenceRef
	}
	list := func(fence fenceRef) error { return portdtest.ErrorOf(c.near.list.Run(t.Context(), nearShard, fence)) }
	earlier, begun, overtaken := fence(), make(chan struct{}, 1), make(chan struct{})
	c.near.Register(testPrefix, slowKind{c.kind, func(session *Session) {
		if session.fenceRef != earlier {
			return
		}
		begun <- struct{}{}
		select {
		case <-overtaken:
		case <-time.After(100 * time.Millisecond): // the later listing waits for this one, as it should
		}
	}})
	var slow errgroup.Group
	slow.Go(func() error { return list(earlier) })
	c.await("the start of the earlier listing", func() bool { return len(begun) > 0 })
	<-begun
	later := fence()
	portdtest.NoError(t, list(later))
	close(overtaken)
	portdtest.NoError(t, slow.Wait())
	portdtest.Equal(t, "the fence of the kind's session", c.kind.sessions[nearShard].fenceRef, later)

	portdtest.Fails(t, list(earlier), nil, ErrFenced.Error())
	portdtest.NoError(t, c.kind.sessions[nearShard].lifetime.Err())
}

func TestASessionCommitsOnlyWhileItsMemberLeads(t *testing.T) {
	c := newTestCluster(t)
	ended, end := context.WithCancel(t.Context())
	end()
	for name, row := range map[string]struct {
		group cluster.Group
		term  context.Context
		want  error
	}{
		"it leads":             {nearShard, t.Context(), nil},
		"another member leads": {farShard, t.Context(), api.ErrUnavailable},
		"its term has ended":   {nearShard, ended, api.ErrUnavailable},
	} {
		session := &Session{Fence: portdtest.Must(c.near.Fence(t.Context(), row.group, controllerName, 1))(t)}
		write := raftfsm.Write{Record: raftfsm.Record{Kind: fenceKind, Name: name, Value: "written"}}
		if _, err := session.Commit(row.term, raftfsm.Txn{session.Guard(), write}); !errors.Is(err, row.want) {
			t.Errorf("%s: got %v, want %v", name, err, row.want)
		}
		stored := portdtest.Must(c.near.readFence.Ask(t.Context(), row.group, name))(t)
		portdtest.Equal(t, name+": whether it is written", stored.Value != "", row.want == nil)
	}
}
