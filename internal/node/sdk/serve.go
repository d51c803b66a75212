package sdk

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/net/netutil"

	"github.com/portd/portd/internal/agones"
)

// These bound a listener's memory, whatever its callers do.
const (
	// maxConnections is for each port. Further ones wait to be accepted.
	maxConnections = 1024
	// maxStreams bounds the watches, and apart from them the health streams. Further ones are refused.
	maxStreams = 200
	// maxCalls is how many other calls are read and served at once. Further ones wait for their turn.
	maxCalls       = 32
	maxHeaderBytes = 16 << 10
	// callTimeout bounds the reading of such a call and the writing of its answer, so that its turn ends.
	callTimeout = 10 * time.Second
	// idleTimeout closes a connection that has no call or stream. Every SDK opens another when it needs one.
	idleTimeout = 10 * time.Minute
)

// Serve answers on the ports until the function that it returns is called. Either port speaks both gRPC and REST.
func (l *Listener) Serve(ports ...net.Listener) (stop func()) {
	server := &http.Server{
		Handler: newRoutes(l), Protocols: agones.Protocols(), ErrorLog: log.New(io.Discard, "", 0),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout,
		// With room on a connection for more streams than are allowed, a client gets an error and does not just wait.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 3 * maxStreams, MaxReadFrameSize: 16 << 10},
	}
	for _, port := range ports {
		go func() { _ = server.Serve(netutil.LimitListener(port, maxConnections)) }() // it ends only at stop
	}
	return func() { _ = server.Close() }
}

func (r *routes) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// Any page in a browser on this machine can send requests to loopback. Its origin gives it
	// away, or else the name of its own that it has pointed there.
	switch origin := request.Header.Get("Origin"); {
	case request.Host != "" && !isLoopback(request.Host), origin != "" && !isLoopback(origin):
		agones.Refuse(w, request, agones.Errorf(connect.CodePermissionDenied, "the SDK answers only requests whose Host and Origin are loopback, such as localhost"))
	case agones.IsGRPC(request):
		r.grpc.ServeHTTP(w, request)
	default:
		r.rest.ServeHTTP(w, request)
	}
}

// isLoopback takes a host, with or without a scheme and a port.
func isLoopback(address string) bool {
	if _, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		address = rest
	}
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: address}).Hostname(), "."))
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// slots is a semaphore.
type slots chan struct{}

// limits are apart, so that leaked watches keep a game neither from its pings nor from its other calls.
type limits struct{ watches, pings, calls slots }

func newLimits() limits {
	return limits{make(slots, maxStreams), make(slots, maxStreams), make(slots, maxCalls)}
}

// limit refuses a stream that finds no slot.
func (s slots) limit(stream http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s <- struct{}{}:
			defer func() { <-s }()
			stream.ServeHTTP(w, r)
		default:
			agones.Refuse(w, r, agones.Errorf(connect.CodeResourceExhausted, "%d such streams are open, which is the limit; close some", maxStreams))
		}
	})
}

// inTurn has a call wait for a slot.
func (l limits) inTurn(call http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case l.calls <- struct{}{}:
			defer func() { <-l.calls }()
		case <-r.Context().Done():
			return
		}
		control, deadline := http.NewResponseController(w), time.Now().Add(callTimeout)
		// Both versions of HTTP support deadlines, and drop them at the end of the request.
		_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)
		call.ServeHTTP(w, r)
	})
}
