package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var errNotLinearizable = errors.New("a node's history is not linearizable")

// The clients and checks of the fault test run against a real member, behind a proxy that has one bug.
func TestPlantedBugsAreCaught(t *testing.T) {
	const claims, scores = "POST /v1/claim", "POST /v1/sets/" + lastingSet + "/"
	for _, c := range []struct {
		name    string
		route   string
		bug     bug
		clients func(*load)
		want    error
	}{
		{"none", "", forwarded, allClients, nil},

		{"a free is retried after an unknown outcome", "POST /v1/free", retried, leaseClients, errNotLinearizable},
		{"a free is answered and not stored", "POST /v1/free", answeredWith(`{"freed":true}`), leaseClients, errNotLinearizable},
		{"a free ignores its serial", "POST /v1/free", without("serial", forwarded), leaseClients, errNotLinearizable},
		{"lists are stale", "GET /v1/leases", cached(), leaseClients, errNotLinearizable},
		{"an allocate does not wait", "POST /v1/allocate", without("wait", forwarded), longWaitingClients, errWaitTooShort},
		{"a renewal is not stored", "POST /v1/renew", answeredWith(`{"renewed":1}`), ttlClients, errEndedEarly},
		{"a placement is not deleted", "DELETE /v1/placements/", answeredWith(`{"deleted":true}`), placementClients, errReturned},
		{"a service is stored and refused", "PUT /v1/services/", refusedAfterwards, serviceClients, errReturned},

		{"a claim is retried after an unknown outcome", claims, retried, matchClients, errTookTwo},
		{"a claim ignores its id", claims, without("id", forwarded), matchClients, errRepeatActed},
		{"a claim takes a claimed server", claims, with("selectors", `[{"gameServerState":"Allocated"},{}]`), matchClients, errClaimedTwice},
		{"a claim is stored and refused", claims, refusedAfterwards, matchClients, errRefusedTook},
		{"an id holds a server for each list of sets", claims, withIDForEachList, matchClients, errRepeatActed},
		{"a claim does not wait", claims, without("wait", forwarded), (*load).startQueue, errWaitTooShort},
		{"a confirmation is not stored", "POST /v1/sets/", without("state", forwarded), confirmClients, errConfirmedExpired},
		{"a rollout stops matches", "PATCH /v1/sets/", replacingMatches, rolloutClients, errStoppedInUse},
		{"an increment is retried without its version", scores, without("ifVersion", retried), scoreClients, errCountDoubled},
		{"an increment is not stored", scores, without("counters", forwarded), scoreClients, errCountLost},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRoundWithBug(t, c.route, c.bug)
			l := &load{round: r, agents: r.newGroup(), workload: newWorkload(t, r.cluster, r.history, r.random)}
			// A history can be judged only while no request is in flight.
			burst := 200 * time.Millisecond
			runAndJudge := func() error {
				l.clients = r.newGroup()
				c.clients(l)
				time.Sleep(burst)
				burst = min(2*burst, 4*time.Second)
				l.workload.stop()
				l.clients.stop()
				return r.history.verdict()
			}
			if c.want == nil {
				portdtest.NoError(t, errors.Join(runAndJudge(), runAndJudge(), runAndJudge()))
				return
			}
			portdtest.Eventually(t, func() error {
				if found := runAndJudge(); !errors.Is(found, c.want) {
					r.history.leaveAllMatches() // or those that the burst has cut short would keep their servers
					return errors.Join(fmt.Errorf("no check has found that %w", c.want), found)
				}
				return nil
			})
		})
	}
}

func TestProbesNoticeARouteThatIsNotServed(t *testing.T) {
	member := newRoundWithBug(t, "", forwarded).cluster[0].Client
	for route, p := range map[string]probe{
		"POST /v1/nodes/":     probeNode,
		"POST /v1/claim":      probeClaim,
		"PUT /v1/placements/": probePlacement,
		"PUT /v1/services/":   probeService,
	} {
		t.Run(route, func(t *testing.T) {
			if err := p(t.Context(), newBuggyProxy(t, member, route, refusedAfterwards)); !notApplied(err) {
				t.Errorf("the probe returned %v, want the refusal", err)
			}
		})
	}
}

// newRoundWithBug returns a cluster of one with simulated agents. Its two members are the same proxy.
func newRoundWithBug(t *testing.T, route string, b bug) *round {
	member := portdtest.Serve(t, clusterFlags...)
	proxied := &portdtest.Member{Client: newBuggyProxy(t, member.Client, route, b), Process: member.Process}
	r := &round{t: t, cluster: portdtest.Cluster{member, member}, history: newHistory(), random: rand.New(rand.NewPCG(*seed, 0))}
	r.atLevel2.Store(true)
	r.registerMachines(gameHosts)
	r.createSets(gameSets...)
	r.newGroup().startSimulatedAgents() // they keep the way round the proxy
	r.cluster = portdtest.Cluster{proxied, proxied}
	return r
}

func leaseClients(l *load)     { l.workload.start() }
func ttlClients(l *load)       { l.clients.startLeaseHolders() }
func placementClients(l *load) { l.clients.startPlacements() }
func serviceClients(l *load)   { l.clients.startServices() }
func matchClients(l *load)     { l.clients.startMatchmakers() }

// confirmClients may stop before the limit of a claim. Its server's agent then sees how it ends.
func confirmClients(l *load) {
	l.clients.start(l.uniqueName("confirmed"), (*visitor).playConfirmedMatch)
}

func rolloutClients(l *load) {
	v := l.newVisitor(l.uniqueName("match"))
	v.claimUnrecorded(v.newMatch(false, rolledSets[0]))
	l.newVisitor(l.uniqueName("build")).rollOut(l.clients.ctx)
}

// longWaitingClients ask to wait for longer than even a busy machine takes to refuse them.
func longWaitingClients(l *load) {
	l.workload.wait = 30 * time.Second
	leaseClients(l)
}

func allClients(l *load) {
	for _, start := range []func(*load){leaseClients, ttlClients, placementClients, serviceClients, matchClients, scoreClients} {
		start(l)
	}
}

func scoreClients(l *load) {
	server, _ := insistOn[api.Server](l.t.Context(), l.newVisitor("a matchmaker"), http.MethodPost, "/v1/claim", claimOfAny(lastingSet, nil), api.ErrNoServerReady)
	if server.Name != "" {
		l.clients.startScorers(&server)
	}
}

func (h *history) verdict() error {
	var anomalies []error
	h.update(func() { anomalies = h.anomalies() }) // the agents still run
	for _, ofNode := range byNode(h.operations) {
		if !slices.Contains(anomalies, errNotLinearizable) && judge(ofNode) == porcupine.Illegal {
			anomalies = append(anomalies, errNotLinearizable)
		}
	}
	return errors.Join(anomalies...)
}
