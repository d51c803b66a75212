// Package httpapi serves portd's HTTP API with fasthttp. It runs in every member. A handler
// decodes a request, calls one feature and encodes its answer; the rules live in the features.
// The package also bounds the connections, memory and work that clients can use.
package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fasthttp/router"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/history"
	"github.com/portd/portd/internal/core/lease"
	"github.com/portd/portd/internal/core/member"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/fleet/autoscale"
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/internal/fleet/service"
	"github.com/portd/portd/internal/server/auth"
)

const (
	// maxHeaderBytes caps the URL and the headers together.
	maxHeaderBytes = 16 << 10
	// transferTimeout bounds the reading of a request, and the writing of an answer.
	transferTimeout = time.Minute
	idleTimeout     = 10 * time.Minute
)

// Features is what the API gives access to.
type Features struct {
	Cluster     *cluster.Cluster
	Leases      *lease.Leases
	Nodes       *lease.Nodes
	Placements  *placement.Placements
	Sets        *serverset.Sets
	Services    *service.Services
	Autoscalers *autoscale.Autoscalers
	Ranges      *lease.Ranges
	Teams       *team.Teams
	Members     *member.Members
	Backups     *backup.Live
	History     *history.History
	// Ready returns why the member cannot serve everything, or nil.
	Ready func(context.Context) error
}

// Server is the API of one member.
type Server struct {
	http      *fasthttp.Server
	mux       atomic.Pointer[router.Router]
	log       *slog.Logger
	registry  *prometheus.Registry
	access    accessControl
	load      load
	bodies    bodies
	answers   answers
	metrics   *metrics
	deadlines deadlines
	stalls    *stalls
}

// Config has the dependencies and settings of a Server.
type Config struct {
	// Registry is served at /metrics. The server adds its own metrics to it.
	Registry *prometheus.Registry
	// NotReady returns the error for every request that needs a cluster, until [Server.Attach].
	NotReady func() error
	Secrets  *auth.Secrets
	// Loopback says that the API listens only on loopback. Advertised has the other addresses
	// that a Host header may then name.
	Loopback   bool
	Advertised []string
	Log        *slog.Logger
}

// New returns a server that has no features yet.
func New(config Config) *Server {
	log := config.Log
	s := &Server{log: log, registry: config.Registry, metrics: newMetrics(config.Registry), access: accessControl{secrets: config.Secrets}}
	s.stalls = newStalls(time.Now())
	s.bodies.access, s.bodies.room = &s.access, semaphore.NewWeighted(maxLargeBodies)
	if config.Loopback {
		s.access.hosts = []string{}
		for _, address := range config.Advertised {
			s.access.hosts = append(s.access.hosts, hostOf(address))
		}
	}
	s.route(nil, func(context.Context) error { return config.NotReady() }, func(context.Context, *fasthttp.RequestCtx) error { return config.NotReady() })
	s.http = &fasthttp.Server{
		Handler:                      s.dispatch,
		HeaderReceived:               s.bodies.expect,
		ConnState:                    noteState,
		ErrorHandler:                 s.refuseUnreadable,
		Logger:                       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		SecureErrorLogMessage:        true, // else it quotes a broken request, token and all
		ReadBufferSize:               maxHeaderBytes,
		MaxRequestBodySize:           api.MaxBodyBytes,
		ReadTimeout:                  transferTimeout,
		WriteTimeout:                 transferTimeout,
		IdleTimeout:                  idleTimeout,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		LazyRequestTime:              true, // spares each request a read of the clock
		CloseOnShutdown:              true,
	}
	return s
}

func (s *Server) dispatch(c *fasthttp.RequestCtx) {
	if large := s.bodies.arrived(c); large != nil {
		defer large.keep(0)
	}
	s.mux.Load().Handler(c)
}

// Attach starts to serve the features.
func (s *Server) Attach(features Features) {
	h := handlers{Features: features, load: &s.load, reads: newReads(&s.answers), batches: newBatchMetrics(s.registry)}
	h.waiters, h.watches = newWaits()
	s.registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "portd_watches", Help: "Watches that wait through this member."},
		func() float64 { return float64(h.watches.count.Load()) }))
	s.registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "portd_answer_bytes", Help: "Memory of large answers that wait for their clients to read them."},
		s.answers.heldBytes))
	routes := h.routes()
	for i, r := range routes {
		routes[i] = h.guardingTeams(r)
	}
	s.route(routes, features.Ready, notFound)
}

func (s *Server) route(served []route, ready func(context.Context) error, otherwise handler) {
	mux := router.New()
	mux.RedirectTrailingSlash, mux.RedirectFixedPath, mux.HandleOPTIONS = false, false, false
	mux.NotFound = s.serve(route{op: "unknown", needs: auth.Read, anyParams: true, handle: otherwise})
	mux.MethodNotAllowed = s.serve(route{op: "unknown", needs: auth.Read, anyParams: true, handle: methodNotAllowed})
	for _, r := range slices.Concat(served, processRoutes(s.registry, ready)) {
		handler := s.serve(r)
		mux.Handle(r.method, r.path, handler)
		if r.method == fasthttp.MethodGet {
			mux.HEAD(r.path, handler)
		}
	}
	s.mux.Store(mux)
}

// Serve answers requests until Shutdown.
func (s *Server) Serve(accepting net.Listener) error {
	s.stalls.tick(time.Now(), slowStart)
	stop := make(chan struct{})
	defer close(stop)
	go s.stalls.watch(stop)
	return s.http.Serve(newListener(accepting, s.access.secrets, s.stalls, &s.answers))
}

// Shutdown stops listening, and waits for the requests in flight until ctx ends.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.ShutdownWithContext(ctx) }

// serve wraps a route in what all have in common: a deadline, errors as JSON, and metrics.
func (s *Server) serve(r route) fasthttp.RequestHandler {
	counts := s.metrics.forOp(r.op)
	return func(c *fasthttp.RequestCtx) {
		start := time.Now()
		var failure *api.Error
		if err := s.handle(start, &r, c); err != nil {
			failure = api.AsError(err)
			writeError(c, failure)
		}
		counts.observe(failure, time.Since(start))
	}
}

func (s *Server) handle(start time.Time, r *route, c *fasthttp.RequestCtx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("a request panicked", "op", r.op, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = api.Errorf(api.ErrInternal, "portd has a bug; its log has the details")
		}
	}()
	actor, err := s.access.admit(c, cmp.Or(r.needs, auth.Admin))
	if err != nil {
		return err
	}
	if err := r.admitTeam(actor.Team); err != nil {
		return err
	}
	if err := r.checkParams(c.QueryArgs()); err != nil {
		return err
	}
	ctx := s.deadlines.contextAt(start)
	if r.method != get {
		client := connOf(c)
		if client.abandoned(start) {
			c.SetConnectionClose()
			return cluster.Abandoned()
		}
		ctx = client.asCaller(ctx, actor)
	}
	if r.method != get && !r.urgent {
		if err := s.load.enter(c); err != nil {
			return err
		}
		defer s.load.leave(c)
	}
	if r.slow {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), slowWorkTimeout)
		defer cancel()
	}
	if !r.anyParams && c.QueryArgs().Has(staleParam) {
		if ctx, err = withStaleness(ctx, c.QueryArgs()); err != nil {
			return err
		}
	}
	if err := r.handle(ctx, c); err != nil {
		return err
	}
	return connOf(c).countAnswer(c, r.changesNothing() && !r.urgent)
}
