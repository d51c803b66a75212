package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/wakeup"
)

// olderViewWait is how long the watch may show an older server than an answer did. It has then not
// just been overtaken: portd may have been restored from a backup.
const olderViewWait = time.Second

// Relay takes a listener's calls to portd, and the server's changes to the listener.
// Its methods must not be called concurrently.
type Relay struct {
	// Watch returns the server as portd last listed it, or else a zero one, and a channel that is closed at the next change.
	Watch func() (api.Server, <-chan struct{})
	// Read and Change ask portd until it answers, or the context ends.
	Read   func(context.Context) (api.Server, error)
	Change func(context.Context, api.ServerChange) (api.Server, error)
	// Pings gets an element after the game's pings. It must have room for one.
	Pings chan<- struct{}
	Log   *slog.Logger

	// latest is the newest state of the server that any of those has shown.
	latest api.Server
}

// Run serves a listener until the connection fails or the context ends, and closes the connection.
func (r *Relay) Run(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	calls := make(chan Call, 1)
	go func() { cancel(r.receive(ctx, conn, calls)) }()

	var sent string // the version that the listener has
	for ctx.Err() == nil {
		var news toListener
		var stillOlder <-chan time.Time
		listed, changed := r.Watch()
		if !r.take(listed) {
			stillOlder = time.After(olderViewWait)
		}
		if r.latest.Version == sent {
			select {
			case call := <-calls:
				news.Done, news.Refusal = call.Sequence, r.deliver(ctx, call)
			case <-stillOlder:
				r.refresh(ctx)
			case <-changed:
			case <-ctx.Done():
			}
		}
		if ctx.Err() == nil && r.latest.Name != "" && (r.latest.Version != sent || news.Done != 0) {
			news.Server, sent = r.latest, r.latest.Version
			_ = json.NewEncoder(conn).Encode(news) // receive fails too
		}
	}
	return context.Cause(ctx)
}

// receive never waits for portd, so pings are heard while a call is under way.
func (r *Relay) receive(ctx context.Context, conn net.Conn, calls chan<- Call) error {
	for decoder := json.NewDecoder(conn); ctx.Err() == nil; {
		var message toRelay
		if err := decoder.Decode(&message); err != nil {
			return err
		}
		if message.Ping {
			wakeup.Send(r.Pings)
		}
		if message.Call != nil {
			calls <- *message.Call // the one before is done, so there is room
		}
	}
	return nil
}

// take keeps a state of the server, unless it is older than the latest.
func (r *Relay) take(server api.Server) (isCurrent bool) {
	number := func(s api.Server) uint64 {
		n, _ := strconv.ParseUint(s.Version, 10, 64) // 0 is older than any
		return n
	}
	if number(server) < number(r.latest) {
		return server.Name == ""
	}
	r.latest = server
	return true
}

// refresh reads the server, and reports whether portd knows it.
func (r *Relay) refresh(ctx context.Context) bool {
	server, err := r.Read(ctx)
	if err == nil {
		r.latest = server
	}
	return err == nil
}

// deliver returns portd's refusal, if any. It gives up only when the context ends.
func (r *Relay) deliver(ctx context.Context, call Call) *api.Error {
	isUsable := r.latest.Name != "" && r.latest.Reason != api.ReasonNodeLost // a lost server may be taken back
	for known := isUsable || r.refresh(ctx); known; known = r.refresh(ctx) {
		change, ok := call.changeFor(r.latest)
		if !ok {
			return nil
		}
		server, err := r.Change(ctx, change)
		if err == nil {
			r.latest = server
			return nil
		}
		if refusal := api.AsError(err); !errors.Is(err, api.ErrConflict) || refusal.Field != "ifVersion" {
			if ctx.Err() == nil && change.State == "" {
				r.Log.Warn("portd has refused a call of the SDK", "error", err)
			}
			return refusal
		}
	}
	return api.Errorf(api.ErrNotFound, "portd no longer knows this server")
}

// DeliverLast takes to portd the calls that a game left when it ended, but for those that could get it claimed.
func (r *Relay) DeliverLast(ctx context.Context, calls []Call) {
	for _, call := range calls {
		if !call.offersServer() && ctx.Err() == nil {
			_ = r.deliver(ctx, call) // it has been logged
		}
	}
}
