package networks

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

const shards = 4

// ballast takes more than one packet.
var ballast = api.Labels{"ballast": strings.Repeat("x", 1600)}

func nodeOn(group int) string {
	for i := 0; ; i++ {
		if node := fmt.Sprint("node-", i); shard.Of(node, shards) == group {
			return node
		}
	}
}

func (h *host) put(path, body string) error {
	_, err := portdtest.Call[struct{}](h.Client, http.MethodPut, path, body)
	return err
}

// allocateEverywhere sends a large allocate to each shard.
func (h *host) allocateEverywhere() error {
	var sending errgroup.Group
	for group := range shards {
		sending.Go(func() error {
			return portdtest.ErrorOf(h.AllocateWith(api.AllocateRequest{Node: nodeOn(group), ID: rand.Text(), Ports: []api.Port{{}}, Labels: ballast}))
		})
	}
	return sending.Wait()
}

// tryEverything sends one request of each kind that needs other members.
func (h *host) tryEverything() error {
	name := strings.ToLower(rand.Text())
	var sending errgroup.Group
	sending.Go(h.allocateEverywhere)
	sending.Go(func() error { return portdtest.ErrorOf(h.Leases("")) })
	sending.Go(func() error { return h.put("/v1/services/"+name, `{"ports":[{"port":80}]}`) })
	sending.Go(func() error {
		if err := h.put("/v1/nodes/machine", `{}`); err != nil {
			return err
		}
		return h.put("/v1/placements/"+name, `{"ports":[{}]}`)
	})
	return sending.Wait()
}

// awaitService waits until the hosts serve everything and say so, and logs how long after the fault that was.
func awaitService(t *testing.T, fault time.Time, hosts ...*host) {
	t.Helper()
	for _, h := range hosts {
		portdtest.Eventually(t, h.tryEverything)
		set := "/v1/sets/" + strings.ToLower(rand.Text())
		portdtest.Eventually(t, func() error { return h.put(set, `{"replicas":1,"template":{"ports":[{}]}}`) })
		portdtest.Eventually(t, func() error {
			starting, err := portdtest.Call[api.List[api.Server]](h.Client, http.MethodGet, set+"/servers?state=Starting", "")
			if err == nil && len(starting.Items) == 0 {
				err = errors.New("a new server has no node")
			}
			return err
		})
		portdtest.Eventually(t, h.Ready)
		t.Logf("%s served everything %v after the fault", h.name, time.Since(fault).Round(100*time.Millisecond))
	}
}

func awaitNotReady(t *testing.T, h *host) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if err := h.Ready(); !errors.Is(err, api.ErrUnavailable) || !strings.Contains(err.Error(), "link with "+h.name+" is down") && !strings.Contains(err.Error(), "no leader") {
			return fmt.Errorf("/readyz does not name the fault: %w", err)
		}
		return nil
	})
}

// leaders returns the names of the shards' leaders, as a host sees them.
func leaders(h *host) (names []string, _ error) {
	c, err := h.Cluster()
	for _, s := range c.Shards {
		names = append(names, s.Leader)
	}
	return names, err
}

// awaitBalance waits until every host leads a shard.
func awaitBalance(t *testing.T, hosts []*host) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		names, err := leaders(hosts[0])
		for _, h := range hosts {
			if !slices.Contains(names, h.name) {
				return errors.Join(err, fmt.Errorf("the leaders are %q", names))
			}
		}
		return nil
	})
}

func awaitRecovery(t *testing.T, hosts []*host) {
	t.Helper()
	for _, h := range hosts {
		portdtest.Eventually(t, h.Ready)
	}
	portdtest.Eventually(t, hosts[0].Verify)
}

var metaTerm = regexp.MustCompile(`msg=leading group=meta term=(\d+)`)

// metaLeaderFirst orders hosts, which must log at the debug level.
func metaLeaderFirst(hosts []*host) []*host {
	lastTerm := func(h *host) (term int) {
		for _, match := range metaTerm.FindAllStringSubmatch(h.Log(), -1) {
			_, _ = fmt.Sscan(match[1], &term)
		}
		return term
	}
	return slices.SortedFunc(slices.Values(hosts), func(a, b *host) int { return lastTerm(b) - lastTerm(a) })
}

func TestOneLinkOfTheMetaLeaderIsCut(t *testing.T) {
	hosts := serveHosts(t, "--log-level", "debug")
	awaitBalance(t, hosts)
	hosts = metaLeaderFirst(hosts)
	hosts[0].WaitLog("msg=leading group=meta")

	hosts[0].drop("input", "ip saddr "+hosts[1].ip)
	hosts[0].drop("output", "ip daddr "+hosts[1].ip)
	awaitService(t, time.Now(), hosts[2], hosts[0], hosts[1])

	hosts[0].heal()
	awaitBalance(t, hosts)
	awaitRecovery(t, hosts)
}

func TestLargePacketsOfOneMemberAreLost(t *testing.T) {
	for _, hooks := range [][]string{{"input", "output"}, {"output"}} {
		t.Run(strings.Join(hooks, " and "), func(t *testing.T) {
			// The meta group is idle, so its leader has no entry whose loss would give it away.
			hosts := serveHosts(t, "--log-level", "debug")
			awaitBalance(t, hosts)
			hosts = metaLeaderFirst(hosts)
			for _, hook := range hooks {
				hosts[0].drop(hook, "ip saddr != 127.0.0.1 meta length > 1400")
			}
			fault := time.Now()
			// Through the member itself, so that its shards have an entry which they cannot replicate.
			portdtest.Fails(t, hosts[0].allocateEverywhere(), nil)
			awaitService(t, fault, hosts[1:]...)
			awaitNotReady(t, hosts[0])

			hosts[0].heal()
			awaitRecovery(t, hosts)
		})
	}
}

func TestInboundPeerPortIsBlocked(t *testing.T) {
	hosts := serveHosts(t)
	awaitBalance(t, hosts)
	hosts[0].drop("input", "tcp dport "+peerPort)
	awaitService(t, time.Now(), hosts[1:]...)
	awaitNotReady(t, hosts[0])

	hosts[0].heal()
	awaitRecovery(t, hosts)
}

func TestLeaderVanishesWhileItSendsASnapshot(t *testing.T) {
	hosts := serveHosts(t, "--shards", "1")
	leader, other, receiver := hosts[0], hosts[1], hosts[2]
	awaitLeader := func() {
		portdtest.Eventually(t, func() error {
			if names, err := leaders(other); err != nil || names[0] != leader.name {
				return errors.Join(err, fmt.Errorf("the leader is %q", names))
			}
			return nil
		})
	}
	// Before the writes too: a leader that has just handed over may still be sending a snapshot.
	awaitLeader()
	receiver.Kill()
	// Enough that the leader no longer has the log that the receiver lacks.
	for batch := range 16 {
		ops := make([]api.BatchOp, 128)
		for i := range ops {
			ops[i].Allocate = &api.AllocateRequest{
				Node: fmt.Sprint("node-", batch), ID: fmt.Sprint(i), Ports: []api.Port{{}}, Labels: api.Labels{"ballast": strings.Repeat("x", 4000)},
			}
		}
		portdtest.Eventually(t, func() error { return portdtest.ErrorOf(leader.Batch(ops...)) })
	}
	awaitLeader()

	receiver.drop("input", "ip saddr "+leader.ip+" quota over 1 mbytes")
	// Otherwise a chance election would let the other send a whole snapshot.
	receiver.drop("input", "ip saddr "+other.ip)
	receiver.start()
	portdtest.Eventually(t, func() error {
		partial, err := filepath.Glob(filepath.Join(receiver.dataDir, "state", "shard-0", "snapshots", "*.tmp"))
		if len(partial) == 0 && !strings.Contains(receiver.Log(), "raft: failed to copy snapshot") {
			return errors.Join(err, errors.New("no snapshot has begun to arrive"))
		}
		return nil
	})
	leader.drop("output", "ip saddr "+leader.ip)
	leader.drop("input", "ip daddr "+leader.ip)
	receiver.heal()
	awaitService(t, time.Now(), other, receiver)
	awaitNotReady(t, leader)

	// Raft has had much to say by now.
	receiver.WaitLog("raft: failed to copy snapshot")
	other.WaitLog("peer=" + leader.name)
	for _, h := range hosts {
		if line := unreadable.FindString(h.Log()); line != "" {
			t.Errorf("%s logged a format or a Raft id: %s", h.name, line)
		}
	}
}

var unreadable = regexp.MustCompile(`.*raft: .*(%[dvs]|[A-Z2-7]{16}).*`)
