package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// The ranges overlap, so that placements, servers, leases and services compete for numbers.
const (
	gamesRange       = "games"
	firstGamePort    = firstPort + rangeSize/2
	lastGamePort     = firstPort + 25
	firstServicePort = firstPort + 20
	lastServicePort  = firstPort + 33
	// spareRange is the one that always has room.
	spareRange = "spare"
)

var clusterFlags = []string{
	"--shards", strconv.Itoa(shards),
	"--range", fmt.Sprintf("default=%d-%d", firstPort, firstPort+rangeSize-1),
	"--range", fmt.Sprintf("%s=%d-%d", gamesRange, firstGamePort, lastGamePort),
	"--range", fmt.Sprintf("services=%d-%d", firstServicePort, lastServicePort),
	"--range", spareRange + "=8000-8999",
}

// round is one cluster, its clients, and their history.
type round struct {
	t       *testing.T
	cluster portdtest.Cluster
	network *network
	host    *host
	history *history
	// atLevel2 says that clients may use what the released version lacks.
	atLevel2 atomic.Bool
	// reserved is the server that stays Reserved, which a report of Ready would undo.
	reserved atomic.Pointer[api.Server]
	// random belongs to the test's goroutine.
	random *rand.Rand
	names  int
}

// newRound returns a round whose members reach each other only through its network. They have not been started.
func newRound(t *testing.T, seed uint64, size int) *round {
	r := &round{t: t, history: newHistory(), random: rand.New(rand.NewPCG(seed, 0))}
	var peerPorts []string
	for range size {
		member := portdtest.NewMember(t)
		r.cluster, peerPorts = append(r.cluster, member), append(peerPorts, member.PeerAddr())
	}
	r.network = newNetwork(t, peerPorts)
	for i, member := range r.cluster {
		member.Flags = slices.Concat(r.flagsToJoin(i), []string{"--bootstrap-expect", strconv.Itoa(size)}, clusterFlags)
	}
	r.host = newHost(t, r.cluster)
	totals.rounds++
	t.Cleanup(func() { totals.add(r.history) })
	return r
}

func (r *round) flagsToJoin(member int) []string {
	return []string{
		"--name", portdtest.NameOf(member),
		"--peer-advertise", r.network.proxies[member],
		"--join", strings.Join(r.network.proxies, ","),
	}
}

func (r *round) checkHistory() {
	r.t.Helper()
	checkLinearizable(r.t, r.history)
	report(r.t, r.history.anomalies())
}

// awaitVerified waits, as a replica that is only behind catches up. One that differs stays so.
func (r *round) awaitVerified() {
	r.t.Helper()
	portdtest.Eventually(r.t, r.cluster[0].Verify)
}

// uniqueName keeps the tenants of different visitors apart.
func (r *round) uniqueName(prefix string) string {
	r.names++
	return fmt.Sprintf("%s%d", prefix, r.names)
}

func (r *round) everyMember() (members []int) {
	for member := range r.cluster {
		members = append(members, member)
	}
	return members
}
