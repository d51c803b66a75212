// Package history answers what has happened in a cluster: its events, and who held a port. It runs in every member.
//
// Each group numbers its own events, and each of its replicas keeps them: see package eventlog. A read is served by the
// leaders of the groups that it needs, and a cursor has the number that its reader has reached in each group.
package history

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/internal/core/peer"
)

// searchTime is how long a group may search before it answers with what it has. It leaves time to answer within 5 s.
const searchTime = 3 * time.Second

// Config has the dependencies of a [History].
type Config struct {
	Cluster *cluster.Cluster
	Port    *peer.Port
	Store   *eventlog.Store
	Log     *slog.Logger
}

// History reads the events of a cluster, through any member.
type History struct {
	Config
	read     cluster.Task[readQuestion, groupEvents]
	await    cluster.Task[readQuestion, struct{}]
	holdings cluster.Task[holdingsQuestion, groupHoldings]
	export   peer.Method[copyQuestion, eventlog.Copy]
	polls    *rate.Limiter
}

// New returns the history of a cluster. Its replicas drop and copy events only while the member calls [History.Run].
func New(config Config) *History {
	h := &History{Config: config, polls: rate.NewLimiter(pollsPerSecond, pollBurst)}
	h.read = cluster.NewTask(h.Cluster, "history.read", h.answerRead)
	h.await = cluster.NewTask(h.Cluster, "history.await", h.answerAwait)
	h.holdings = cluster.NewTask(h.Cluster, "history.holdings", h.answerHoldings)
	h.export = peer.NewMethod(h.Port, "history.export", h.answerExport)
	return h
}

// checkKept returns why this member cannot answer from a history, or nil.
func (h *History) checkKept(ctx context.Context) error {
	if h.Store.Age() == 0 {
		return api.Errorf(api.ErrConflict, "no history is kept, as a member runs with --history 0; start every member without that flag")
	}
	return h.Cluster.RequireLevel(ctx, cluster.Level2, "a read of the history")
}

var errSearchTooLong = api.Errorf(api.ErrOverloaded, "the search did not end within %v; narrow it with since and until, or try again", searchTime)
