// Package allocator serves Agones's allocator service, over gRPC and REST on one port. It runs in
// a member that has --allocator-listen.
//
// It has a server of its own, since the API's speaks no HTTP/2. So it costs the API nothing.
package allocator

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/net/netutil"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/internal/server/auth"
	"github.com/portd/portd/raftfsm"
)

const (
	serviceName = "allocation.AllocationService"
	procedure   = "/" + serviceName + "/Allocate"
)

const (
	// maxConnections leaves file descriptors for the API. Further ones wait to be accepted.
	maxConnections = 4096
	// maxCalls bounds the requests under way, and so their memory. Further ones are refused.
	maxCalls       = 2048
	maxHeaderBytes = 16 << 10
	// readTimeout bounds the handshake, and the reading of one request.
	readTimeout = 30 * time.Second
	idleTimeout = 5 * time.Minute
)

// Config is what a Server needs from its start.
type Config struct {
	Secrets  *auth.Secrets
	Registry prometheus.Registerer
	Log      *slog.Logger
}

// Server answers that it is unavailable until [Server.Attach].
type Server struct {
	secrets  *auth.Secrets
	http     *http.Server
	member   atomic.Pointer[member]
	calls    atomic.Int64
	answered *prometheus.CounterVec
}

type member struct {
	sets  *serverset.Sets
	ready func(context.Context) error
}

// New returns a server that does not listen yet.
func New(config Config) *Server {
	s := &Server{secrets: config.Secrets, answered: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "portd_allocator_requests_total",
		Help: `Allocations that Agones's allocator service has answered, by the name of their gRPC code, which is "ok" for a success.`,
	}, []string{"code"})}
	config.Registry.MustRegister(s.answered)
	s.answered.WithLabelValues("ok")

	routes := http.NewServeMux()
	routes.HandleFunc("/", agones.NoSuchCall)
	routes.Handle(procedure, s.authorized(connect.NewUnaryHandlerSimple(procedure, s.allocate, agones.GRPCOptions())))
	routes.Handle("POST /gameserverallocation", s.authorized(http.HandlerFunc(s.allocateOverREST)))
	// These need no token, like the API's /readyz and its OpenAPI document.
	routes.Handle(grpchealth.NewHandler(s, agones.GRPCOptions()))
	reflector := grpcreflect.NewStaticReflector(serviceName, grpchealth.HealthV1ServiceName)
	routes.Handle(grpcreflect.NewHandlerV1(reflector, agones.GRPCOptions()))
	routes.Handle(grpcreflect.NewHandlerV1Alpha(reflector, agones.GRPCOptions()))

	s.http = &http.Server{
		Handler: s.bounded(routes), Protocols: agones.Protocols(), ErrorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxCalls / 2, MaxReadFrameSize: 16 << 10, WriteByteTimeout: readTimeout},
	}
	return s
}

// Attach gives the server the member's sets, and the check of its readiness.
func (s *Server) Attach(sets *serverset.Sets, ready func(context.Context) error) {
	s.member.Store(&member{sets, ready})
}

// Serve returns at a failure, or after [Server.Shutdown].
func (s *Server) Serve(listener net.Listener) error {
	listener = netutil.LimitListener(listener, maxConnections)
	if s.secrets.APITLS() != nil {
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: s.handshakeConfig})
	}
	return s.http.Serve(listener)
}

// handshakeConfig is made for each connection, so that it follows reloads.
func (s *Server) handshakeConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	config := s.secrets.APITLS()
	config.NextProtos = []string{"h2", "http/1.1"}
	if authorities := s.secrets.AllocatorClients(); authorities != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	}
	return config, nil
}

// Shutdown finishes the requests under way, since a matchmaker whose call is cut off claims again.
func (s *Server) Shutdown(ctx context.Context) error {
	return errors.Join(s.http.Shutdown(ctx), s.http.Close())
}

func (s *Server) bounded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer s.calls.Add(-1)
		if s.calls.Add(1) > maxCalls {
			agones.Refuse(w, r, s.count(api.Errorf(api.ErrOverloaded, "%d requests are under way, which is the limit; nothing was claimed, so try again", maxCalls)))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) authorized(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		actor, err := s.admit(r)
		if err != nil {
			w.Header().Set("Connection", "close") // so that it holds none of maxConnections
			agones.Refuse(w, r, s.count(err))
			return
		}
		if actor != (raftfsm.Actor{}) {
			r = r.WithContext(cluster.WithActor(r.Context(), actor))
		}
		next.ServeHTTP(w, r)
	})
}

// admit returns on whose behalf the request is served.
func (s *Server) admit(r *http.Request) (nobody raftfsm.Actor, _ error) {
	tokens := s.secrets.Tokens()
	switch {
	case r.Header.Get("Origin") != "":
		return nobody, api.Errorf(api.ErrForbidden, "a web page may not claim servers; send the request from a program, not a browser")
	case s.secrets.AllocatorClients() != nil: // the handshake has checked a certificate, which has the role app
		return auth.ActorOfCertificate(r.TLS.PeerCertificates[0])
	case tokens == nil:
		return nobody, nil
	}
	bearer, err := tokens.Identify([]byte(r.Header.Get("Authorization")))
	if err != nil {
		return nobody, err
	}
	return bearer.Actor, bearer.May(auth.App)
}

// Check implements grpc.health.v1.Health: the allocator is serving while its member is ready.
func (s *Server) Check(ctx context.Context, request *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if request.Service != "" && request.Service != serviceName {
		return nil, agones.Errorf(connect.CodeNotFound, "there is no service %.200q here", request.Service)
	}
	if m := s.member.Load(); m == nil || m.ready(ctx) != nil {
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	}
	return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
}
