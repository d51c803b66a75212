package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// A backup is saved under load, and more servers are claimed. Then the whole cluster is lost and restored.
// The agents come back late, while matchmakers claim and the faults go on.
func TestRestore(t *testing.T) {
	inRounds(t, 20, func(r *round, length time.Duration) {
		last, saved := r.runAndRestore(length / 2)
		if r.t.Failed() {
			return
		}
		totals.add(r.history)
		r.history = r.history.sequel(saved)
		r.recoverFrom(last, saved, length)
	})
}

// runAndRestore returns what the old cluster held at its end, and what the backup has.
// It leaves one restored member, and agents that are away.
func (r *round) runAndRestore(length time.Duration) (last, saved census) {
	r.cluster.Start()
	load := r.startLoad()
	defer load.check()
	n := newNemesis(r, load.awaitProgress)
	n.inflictUntil(length)
	n.awaitCoverage(basicEvents)

	b := r.saveBackup()
	for range hostedReplicas - 1 {
		load.clients.watchProcess(r.claimNow(keptSet))
	}
	n.inflictNext(1)
	last = load.finish()
	load.agents.stop()

	// What no agent has heard of is lost with the cluster, and nothing could bring it back.
	for _, s := range hostedMatches(last) {
		portdtest.Eventually(r.t, func() error { return r.host.knowsOfClaim(s) })
	}
	r.host.agents[keptSet].Kill()
	r.host.agents[hostedSet].Freeze()
	n.inflictOn(fault{name: "restore", inject: b.restore}, r.everyMember())
	load.followers.wantExpired()
	return last, load.readBackup(b)
}

func (r *round) recoverFrom(last, saved census, length time.Duration) {
	clients, agents, followers := r.newGroup(), r.newGroup(), r.newFollowers()
	defer r.checkHistory()
	defer followers.stop()
	defer agents.stop()
	defer clients.stop()
	for _, member := range r.cluster[1:] {
		member.Start()
	}
	clients.startHostedMatches(hostedSets...)
	clients.startHostedMatches(hostedSets...)
	for _, s := range saved.scored() {
		clients.startScorers(&s)
	}
	agents.startReporter()
	r.awaitRefusals()
	followers.startLate()
	r.letHeartbeatLapse()

	// Either agent may sync for the node, which must not put the other's matches on offer.
	returns := []func(){func() { r.host.startAgent(keptSet) }, func() { r.host.agents[hostedSet].Signal(syscall.SIGCONT) }}
	for _, agent := range r.random.Perm(len(returns)) {
		returns[agent]()
		r.awaitNote("claim_answered", r.history.noted("claim_answered")+3)
	}
	r.awaitHost("has synced", func(status api.NodeStatus) bool { return !status.NeedsSync })
	r.awaitNote("process_started", r.history.noted("process_started")+1)

	// The simulated agents cannot sync, so an operator speaks for their nodes.
	portdtest.Must(operate[struct{}](r, http.MethodPost, "/v1/cluster/resume", nil))(r.t)
	agents.startSimulatedAgents()
	r.awaitGrown()
	n := newNemesis(r, func(members []int) {
		for _, member := range members {
			r.awaitProbes(member, probeNode, probeClaim, probePlacement, probeService)
		}
	})
	n.inflictUntil(length)
	clients.stop()

	r.awaitAgentsRejoined()
	r.checkMatchesSurvived(last)
	r.stopAbandonedOfBackup(saved)
	r.freeOwnerlessLeases(last)
	r.freeLeasesOfMissingSets(saved)
	followers.finish(r.awaitSettled())
	r.awaitVerified()
}

func hostedMatches(c census) []api.Server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s api.Server) bool { return s.Node != hostNode || s.State != api.ServerAllocated })
}

func (h *host) knowsOfClaim(s api.Server) error {
	var record struct{ State api.ServerState }
	text, err := os.ReadFile(filepath.Join(h.stateOf(s.Set, s.Name), "record.json"))
	if err = errors.Join(err, json.Unmarshal(text, &record)); err == nil && record.State != api.ServerAllocated {
		return fmt.Errorf("the agent still has %s as %s", s.Name, record.State)
	}
	return err
}

// awaitRefusals checks that the host grants no port before it has synced, and gives the matchmakers time to try its servers.
func (r *round) awaitRefusals() {
	r.t.Helper()
	request := api.AllocateRequest{Node: hostNode, ID: "early", Ports: []api.Port{{Range: gamesRange}}}
	portdtest.Fails(r.t, portdtest.ErrorOf(operate[api.Lease](r, http.MethodPost, "/v1/allocate", request)), api.ErrNeedsSync)
	r.awaitNote("claim_answered", 6)
}

// letHeartbeatLapse makes the agents late, without waiting for their whole TTL.
func (r *round) letHeartbeatLapse() {
	r.t.Helper()
	const path = "/v1/nodes/" + hostNode
	type patch struct {
		HeartbeatTTL api.Duration `json:"heartbeatTTL"`
	}
	node := portdtest.Must(operate[api.Node](r, http.MethodGet, path, nil))(r.t)
	portdtest.Must(operate[api.Node](r, http.MethodPatch, path, patch{api.MinTTL}))(r.t)
	r.awaitHost("is not ready", func(status api.NodeStatus) bool { return !status.Ready })
	portdtest.Must(operate[api.Node](r, http.MethodPatch, path, patch{node.HeartbeatTTL}))(r.t)
}

func (r *round) awaitHost(until string, reached func(api.NodeStatus) bool) {
	r.t.Helper()
	portdtest.Eventually(r.t, func() error {
		node, err := call[api.Node](r.t.Context(), r.cluster[0].Client, http.MethodGet, "/v1/nodes/"+hostNode, nil)
		if err == nil && !reached(node.Status) {
			return fmt.Errorf("waiting until the host %s, with the status %+v", until, node.Status)
		}
		return err
	})
}

// awaitGrown waits until the cluster can lose a minority again.
func (r *round) awaitGrown() {
	r.t.Helper()
	const replicas = 3
	portdtest.Eventually(r.t, func() error {
		described, err := r.cluster[0].Cluster()
		for _, shard := range described.Shards {
			if len(shard.Replicas) < replicas {
				return fmt.Errorf("a shard is short of replicas: %+v", shard)
			}
		}
		return err
	})
	for _, member := range r.cluster {
		member.WaitReady()
	}
	r.awaitVerified()
}

// awaitAgentsRejoined waits until both agents have reported their servers. Until then they would have a freed lease adopted again.
func (r *round) awaitAgentsRejoined() {
	r.t.Helper()
	id := portdtest.Must(operate[api.Cluster](r, http.MethodGet, "/v1/cluster", nil))(r.t).ID
	for _, set := range hostedSets {
		portdtest.Eventually(r.t, func() error {
			if known, _ := os.ReadFile(r.host.stateOf(set, "../cluster")); string(known) != id {
				return fmt.Errorf("the agent of %s knows the cluster %s, and not %s", set, known, id)
			}
			return nil
		})
	}
}

// checkMatchesSurvived looks at the matches that nobody had ended when the old cluster was lost.
func (r *round) checkMatchesSurvived(last census) {
	r.t.Helper()
	for _, s := range hostedMatches(last) {
		if _, over := r.history.claims.ends[s.Labels[matchLabel]]; over {
			continue
		}
		portdtest.Eventually(r.t, func() error {
			found, err := r.host.lookAt(r.t.Context(), r.cluster[0].Client, s)
			if errors.Is(err, errGone) || err == nil && !slices.Equal(found.ports, portsOf(s.Ports)) {
				r.t.Fatalf("the match on %s did not outlast the restore: it has %v, %v", s.Name, found, err)
			}
			return err
		})
		r.history.noteIf("match_outlasted_restore", true)
	}
}

// freeOwnerlessLeases ends the servers that are newer than the backup. No set has them, so the manual leaves that to the operator.
func (r *round) freeOwnerlessLeases(last census) {
	r.t.Helper()
	for _, s := range last.servers {
		if s.Node != hostNode {
			continue
		}
		restored, err := operate[api.Server](r, http.MethodGet, serverPath(s.Set, s.Name), nil)
		if errors.Is(err, api.ErrNotFound) || !restored.RemovedAt.IsZero() {
			free := api.FreeRequest{Node: hostNode, ID: api.ServerLeaseID(s.Set, s.Name)}
			answer := portdtest.Must(operate[api.FreeResponse](r, http.MethodPost, "/v1/free", free))(r.t)
			r.history.noteIf("adopted_lease_freed", answer.Freed)
		}
	}
}

// freeLeasesOfMissingSets ends the leases of a set that came or went while the backup was
// saved, and that it lacks. A process may be using them, so the manual leaves that to the operator too.
func (r *round) freeLeasesOfMissingSets(saved census) {
	r.t.Helper()
	for _, lease := range saved.leases {
		server, isServer := strings.CutPrefix(lease.ID, api.SetPrefix)
		set, _, _ := strings.Cut(server, "/")
		if isServer && !slices.ContainsFunc(saved.sets, func(s api.Set) bool { return s.Name == set }) {
			portdtest.Must(operate[api.FreeResponse](r, http.MethodPost, "/v1/free", api.FreeRequest{Node: lease.Node, ID: lease.ID}))(r.t)
		}
	}
}
