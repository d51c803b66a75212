package serverset

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
)

// Servers are stored as SET/SERVER, and claims as SET/ID.
const (
	setKind    object.Kind[setRecord] = "set"
	serverKind object.Kind[*server]   = "server"
	claimKind  object.Kind[claim]     = "claim"
)

func within(set, name string) string { return set + "/" + name }

// setRecord is what is stored of a set. It is written with every change to a server.
type setRecord struct {
	api.Set
	// Forced says that its deletion spares no server.
	Forced bool `json:"forced,omitzero"`
	// Changes gives the set and its servers their versions. It starts at the time
	// of creation, so that a later set of the same name repeats none.
	Changes uint64 `json:"changes"`
	// Generation is Changes as of the last write by a user or an autoscaler.
	Generation uint64                  `json:"generation"`
	States     map[api.ServerState]int `json:"states,omitempty"`

	// HighestRevision is the highest so far, and RevisionCreatedAt is when the present one was new.
	HighestRevision   int           `json:"highestRevision,omitzero"`
	RevisionCreatedAt time.Time     `json:"revisionCreatedAt,omitzero"`
	Rollout           rolloutRecord `json:"rollout,omitzero"`
	// Silent says that most of the nodes that hold its servers have lapsed.
	Silent bool `json:"silent,omitzero"`
	// ForgottenUpTo is the last AllocatedAt at which a made-up FirstID no longer holds its server.
	ForgottenUpTo uint64 `json:"forgottenUpTo,omitzero"`
}

// fillDefaults completes a set that is new, or was stored at feature level 1.
func (r *setRecord) fillDefaults() {
	fillSetDefaults(&r.Set)
	if r.Revision != 0 {
		return
	}
	r.Revision, r.HighestRevision, r.Rollout = 1, 1, rolloutRecord{LastGood: 1, Worked: true}
	r.RevisionCreatedAt = time.UnixMicro(int64(r.Changes)).UTC().Truncate(time.Millisecond)
	r.Status.PendingReplicas, r.Status.StartingReplicas = r.States[api.ServerPending], r.States[api.ServerStarting]
	r.Status.UpdatedReplicas, r.Status.Rollout, r.Status.Conditions = r.Status.Replicas, completeRollout(1, 0), []api.Condition{}
}

// fillSetDefaults adds the defaults that [api.Set.Normalize] leaves out, because members of feature level 1 refuse their fields.
func fillSetDefaults(set *api.Set) {
	set.LostAfter, set.StopDelay = cmp.Or(set.LostAfter, api.DefaultLostAfter), cmp.Or(set.StopDelay, new(api.DefaultStopDelay))
}

func (r setRecord) show() api.Set {
	r.fillDefaults()
	set := r.Set
	set.Version = strconv.FormatUint(r.Changes, 10)
	return set
}

// wanted returns the number of servers that the set is to have.
func (r *setRecord) wanted() int {
	if r.Deleting {
		return 0
	}
	return *r.Replicas
}

// server is what is stored of a server. The controller replaces it whole and never
// changes it, so others may read one that they were handed.
type server struct {
	api.Server
	// Lease is zero until it has one. On a virtual node, Server.Node is empty.
	Lease scheduler.LeaseRef `json:"lease,omitzero"`
	// Awaits is the selector of its virtual node.
	Awaits api.Labels `json:"awaits,omitempty"`
	// Stranded says that its node is draining or not ready.
	Stranded bool `json:"stranded,omitzero"`
	// Overdue says that it has been an Error for errorGrace.
	Overdue bool `json:"overdue,omitzero"`
	allocation
	// PlacedAt is when it got its node. StartedAt is when its process started, as far as that is known.
	PlacedAt  time.Time `json:"placedAt,omitzero"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// ClaimTeam is the team whose id Claim has, if any.
	ClaimTeam string `json:"claimTeam,omitzero"`
	// Used says that it has been Allocated at some time.
	Used bool `json:"used,omitzero"`
	// Unlimited says why its agent does not enforce its limits.
	Unlimited string `json:"unlimited,omitzero"`
	// Surplus says that it is one of the protected servers beyond the set's replicas.
	Surplus  bool      `json:"surplus,omitzero"`
	Overflow *overflow `json:"overflow,omitzero"`
	// ServedUntil is the version with which it ended, if it was serving. Delayed says that it is
	// Shutdown, but its lease is not stopped before the balancers have seen that version.
	ServedUntil uint64 `json:"servedUntil,omitzero"`
	Delayed     bool   `json:"delayed,omitzero"`
	// Lost is set if it ended with its node while it was protected.
	Lost *lost `json:"lost,omitzero"`
	// Restore names the restore, if any, since which it was created or its node has synced.
	Restore string `json:"restore,omitzero"`

	// unsynced says that it is from a backup, and its node has not synced since.
	unsynced bool
	// requested says that a claim or a report has changed it, and that it has not been saved since.
	requested bool
	// outdated says that it has another revision than its set.
	outdated bool
	role     role
	// size is that of its record.
	size int
	// rank is its place under each of the set's priorities.
	rank []int64
}

// allocation is zero unless the server is Allocated.
type allocation struct {
	// AllocatedAt is the Version with which it became so, and AllocatedSince the time.
	AllocatedAt    string       `json:"allocatedAt,omitzero"`
	AllocatedSince time.Time    `json:"allocatedSince,omitzero"`
	MaxDuration    api.Duration `json:"maxDuration,omitzero"`
	// FirstID is the id of the claim that made it so, unless that id has a record of its own.
	FirstID string `json:"firstId,omitzero"`
}

// fillDefaults completes a server that was stored at feature level 1.
func (s *server) fillDefaults() { s.Revision = max(s.Revision, 1) }

func parseVersion(version string) uint64 {
	number, _ := strconv.ParseUint(version, 10, 64) // 0 is no server's
	return number
}

func (s *server) versionNumber() uint64 { return parseVersion(s.Version) }

// ended returns a copy with a reason for its end, unless it has one. The caller sets the state.
func (s *server) ended(reason api.ServerReason, message string) server {
	next := *s
	if !s.State.Ended() || s.Reason == "" {
		next.Reason, next.Message = reason, message
	}
	return next
}

// explanation names a server that has ended, and says why. Once it has been removed, it can be read by that name alone.
func (s *server) explanation() string {
	if s.Message == "" {
		return fmt.Sprintf("%s (%s)", s.Name, s.Reason)
	}
	return fmt.Sprintf("%s (%s: %s)", s.Name, s.Reason, s.Message)
}

// hasExited reports whether its process is known to have ended.
func (s *server) hasExited() bool {
	return s.ExitCode != nil || s.Reason == api.ReasonExited || s.Reason == api.ReasonCrashed || s.Reason == api.ReasonOutOfMemory
}

// isClaimable reports whether any selector could take it. Of the servers on a draining node, only the Ready ones that wait for a replacement are.
func (s *server) isClaimable() bool {
	return slices.Contains(claimable, s.State) && !s.unsynced && (!s.Stranded || s.role == oldReady)
}

func (s *server) hasLease() bool { return s.Lease.Node != "" }

func (s *server) isVirtual() bool { return s.hasLease() && s.Node == "" }

// isStopping reports whether its lease is to show that it is being stopped. The server may be nil.
func (s *server) isStopping() bool { return s != nil && s.State == api.ServerShutdown && !s.Delayed }

// stopping returns the command that tells a Shutdown server's agent.
func (s *server) stopping(set *api.Set) raftfsm.Stop {
	if s.isVirtual() {
		return s.Lease.Stop(0)
	}
	return s.Lease.Stop(time.Duration(*set.StopGrace))
}

// claim remembers what a claim's id got. It holds while the server has the same AllocatedAt.
type claim struct {
	Server      string `json:"server"`
	AllocatedAt string `json:"allocatedAt"`
	// inServer says that the id is its server's FirstID, and so has no record.
	inServer bool
}

// serverRef names a server.
type serverRef struct {
	Set    string `json:"set"`
	Server string `json:"server"`
}

func serverOf(leaseID string) serverRef {
	set, server, _ := strings.Cut(strings.TrimPrefix(leaseID, api.SetPrefix), "/")
	return serverRef{set, server}
}

// A server's name ends in two random parts, with 50 bits in all, so that it is not used again.
// The servers of one pass share the first. So their records are neighbours, and a batch changes few pages.
const namePartLength = 5

func randomNamePart() string { return strings.ToLower(rand.Text()[:namePartLength]) }

func newServerName(set, shared string) string {
	return set[:min(len(set), api.MaxNameBytes-1-2*namePartLength)] + "-" + shared + randomNamePart()
}

// newServer returns a Pending server, as the set's template has it.
func newServer(set *api.Set, name string, now time.Time) server {
	template := set.Template
	s := api.Server{
		Name: name, Set: set.Name, State: api.ServerPending, Ports: []api.Port{}, Labels: template.Labels,
		Revision: set.Revision, Build: template.Build, Annotations: template.Annotations,
		Counters: map[string]api.Counter{}, Lists: map[string]api.ValueList{}, CreatedAt: now.UTC().Truncate(time.Millisecond),
	}
	if template.Players != nil {
		s.Players = &api.Counter{Capacity: *template.Players.InitialCapacity}
	}
	for key, counter := range template.Counters {
		s.Counters[key] = api.Counter{Count: counter.Count, Capacity: *counter.Capacity}
	}
	for key, list := range template.Lists {
		s.Lists[key] = api.ValueList{Values: list.Values, Capacity: *list.Capacity}
	}
	return server{Server: s}
}
