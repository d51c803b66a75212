package faults

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

var (
	duration = flag.Duration("duration", 10*time.Second, "how long to inject faults; every kind is injected once, however long that takes")
	seed     = flag.Uint64("seed", 1, "seed of the first round; each later round takes the next number")
	members  = flag.Int("members", 0, "size of the cluster (default: 3 in rounds with an odd seed, else 5)")
)

// longestRound bounds the memory of a run: each round has a cluster and a history of its own.
const longestRound = time.Minute

func TestFaults(t *testing.T) {
	if *members != 0 && *members < 3 {
		t.Fatal("-members must be at least 3, or no fault leaves a majority")
	}
	rounds := max(1, (*duration+longestRound-1)/longestRound)
	for round := range uint64(rounds) {
		seed := *seed + round
		// Of five members, each serves shards that it does not hold.
		size := cmp.Or(*members, []int{5, 3}[seed%2])
		name := fmt.Sprintf("seed=%d,members=%d", seed, size)
		if !t.Run(name, func(t *testing.T) { runRound(t, seed, size, *duration/rounds) }) {
			return
		}
	}
}

func runRound(t *testing.T, seed uint64, size int, length time.Duration) {
	random := rand.New(rand.NewPCG(seed, 0))
	cluster, network := serveBehindProxies(t, size)
	history := newHistory()
	stopVisitors := startVisitors(t, cluster, history, random)
	workload := startWorkload(t, cluster, history, random)
	nemesis := &nemesis{t: t, cluster: cluster, network: network, workload: workload, history: history, random: random}

	// A cluster that never recovers ends the test early, and its history may say why.
	defer func() {
		workload.stop()
		stopVisitors()
		checkLinearizable(t, history)
		checkWaits(t, history)
		checkTenures(t, history)
	}()
	nemesis.run(length)
	awaitCoverage(t, history)
	workload.stop()
	stopVisitors()
	workload.readFinalLeases()
	awaitSettled(t, cluster[0].Client, history)

	slowest := history.slowestAnswer()
	t.Logf("the slowest answer of a running member took %v beyond its wait: %v", slowest.tookBeyondWait().Round(time.Millisecond), slowest)
	// A replica that is only behind catches up. One that differs stays so.
	portdtest.Eventually(t, cluster[0].Verify)
}

// serveBehindProxies returns a ready cluster whose members reach each other only through the network.
func serveBehindProxies(t *testing.T, size int) (portdtest.Cluster, *network) {
	var cluster portdtest.Cluster
	var peerPorts []string
	for range size {
		member := portdtest.NewMember(t)
		cluster, peerPorts = append(cluster, member), append(peerPorts, member.PeerAddr())
	}
	network := newNetwork(t, peerPorts)
	for i, member := range cluster {
		member.Flags = []string{
			"--name", portdtest.NameOf(i),
			"--peer-advertise", network.proxies[i],
			"--join", strings.Join(network.proxies, ","),
			"--bootstrap-expect", strconv.Itoa(size),
			"--shards", strconv.Itoa(shards),
			"--range", fmt.Sprintf("default=%d-%d", firstPort, firstPort+rangeSize-1),
		}
	}
	cluster.Start()
	return cluster, network
}
