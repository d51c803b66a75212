package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/portd/portd/internal/agones"
	"github.com/portd/portd/internal/wakeup"
)

// watchBacklog is how many changes a watch may be behind. It then loses the oldest, never the latest.
const watchBacklog = 16

// watcher has the changes that one watch has yet to send. Only the holder of the listener's lock adds to it.
type watcher chan *agones.GameServer

func (w watcher) add(server *agones.GameServer) {
	if len(w) == cap(w) {
		select {
		case <-w:
		default:
		}
	}
	w <- server
}

// publish tells the watches of the server, if it has changed. The caller holds the lock.
func (l *Listener) publish() {
	if len(l.watchers) == 0 {
		l.published = nil
		return
	}
	server := l.gameServer()
	if proto.Equal(server, l.published) {
		return
	}
	l.published = server
	for w := range l.watchers {
		w.add(server)
	}
}

// watch sends the server at once and at each change, until that fails or the context ends.
func (l *Listener) watch(ctx context.Context, send func(*agones.GameServer) error) error {
	l.trace("WatchGameServer")
	w := make(watcher, watchBacklog)
	l.mu.Lock()
	l.publish()
	l.published = l.gameServer()
	w.add(l.published)
	l.watchers[w] = struct{}{}
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watchers, w)
	}()

	for {
		select {
		case server := <-w:
			if err := send(server); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *Listener) watchOverGRPC(ctx context.Context, _ *agones.Empty, stream *connect.ServerStream[agones.GameServer]) error {
	return l.watch(ctx, stream.Send)
}

// watchAsJSON is watch with each server as a line of {"result":...}.
func (l *Listener) watchAsJSON(ctx context.Context, send func([]byte) error) {
	_ = l.watch(ctx, func(server *agones.GameServer) error { // an error means that the game has gone
		text, err := agones.Marshal(server)
		if err != nil {
			return err
		}
		return send(fmt.Appendf(nil, "{\"result\":%s}\n", text))
	})
}

func (l *Listener) watchOverHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		l.watchOverWebSocket(w, r)
		return
	}
	// Until the body has been read, the server would not notice that the game has hung up.
	if _, err := agones.ReadBody(w, r); err != nil {
		agones.Answer(w, nil, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	l.watchAsJSON(r.Context(), func(line []byte) error {
		_, err := w.Write(line)
		return errors.Join(err, http.NewResponseController(w).Flush())
	})
}

func (l *Listener) watchOverWebSocket(w http.ResponseWriter, r *http.Request) {
	// The origin has been checked. Unreal names a subprotocol, which means nothing here.
	subprotocol, _, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ",")
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true, Subprotocols: strings.Fields(subprotocol)})
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = socket.CloseNow() }()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		// A client may send the request's body as a message. Reading also answers its pings.
		defer cancel()
		for err := error(nil); err == nil; {
			_, _, err = socket.Read(ctx)
		}
	}()
	l.watchAsJSON(ctx, func(line []byte) error { return socket.Write(ctx, websocket.MessageText, line[:len(line)-1]) })
}

func (l *Listener) ping() {
	l.trace("Health")
	wakeup.Send(l.pinged)
}

func (l *Listener) healthOverGRPC(_ context.Context, stream *connect.ClientStream[agones.Empty]) (*agones.Empty, error) {
	for stream.Receive() {
		l.ping()
	}
	return &agones.Empty{}, stream.Err()
}

// healthOverHTTP takes a ping for each message of the body as it arrives, or one for an empty body.
func (l *Listener) healthOverHTTP(w http.ResponseWriter, r *http.Request) {
	body := &io.LimitedReader{R: r.Body}
	for decoder, first := json.NewDecoder(body), true; ; first = false {
		body.N = agones.MaxMessageBytes
		err := decoder.Decode(&struct{}{})
		ended := errors.Is(err, io.EOF) && body.N > 0
		if err == nil || ended && first {
			l.ping()
		}
		if ended {
			agones.Answer(w, &agones.Empty{}, nil)
			return
		} else if err != nil {
			agones.Answer(w, nil, agones.Errorf(connect.CodeInvalidArgument, "a ping is {}, and at most %d bytes: %.300v", agones.MaxMessageBytes, err))
			return
		}
	}
}
