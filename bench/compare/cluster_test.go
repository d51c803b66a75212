package main

import (
	"os"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestPartsReportTheirRowsAndCleanUp(t *testing.T) {
	binary := portdtest.Binary(t)
	for name, row := range map[string]string{
		"three":    "| three members, C = 256 spread over all, to etcd | ",
		"failover": "| writes resume after a leader is killed, median | ",
		"scale":    "| throughput at the larger size, to the smaller | ",
		"memory":   "| live heap a node with one lease | ",
		"history":  "| who held a port, the slowest kind of question | ",
		"churn":    "## Churn",
		"idle":     "| an idle cluster of three, share of one core | ",
	} {
		t.Run(name, func(t *testing.T) {
			dir := diskDir(t)
			opts, err := parseOptions([]string{
				"-portd", binary, "-dir", dir, "-parts", name, "-repeat",
				"-loads=c256", "-rounds=1", "-seconds=0.05", "-trials=2", "-quiet=100ms", "-leases=100000", "-churn=100ms", "-events=10000",
			})
			if err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			if err := compare(t.Context(), opts, &out); err != nil {
				t.Fatal(err)
			}
			if strings.Contains(out.String(), "- Skipped") {
				portdtest.Lacks(t, "what the report says that it skipped:\n%s", &out)
			}
			wantAll(t, out.String(), row)
			wantNone(t, out.String(), "one member, C")
			if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
				t.Errorf("left behind: %v, %v", left, err)
			}
		})
	}
}

func TestEveryLoadRunsOnPortdAndRedis(t *testing.T) {
	portdtest.Program(t, "redis-server")
	opts, err := parseOptions([]string{
		"-portd", portdtest.Binary(t), "-dir", diskDir(t), "-parts=one", "-systems=redis,portd,portd-client,portd-ttl",
		"-loads=c256,paced,batch,renew", "-rounds=1", "-seconds=0.05",
	})
	portdtest.NoError(t, err)
	var out strings.Builder
	portdtest.NoError(t, compare(t.Context(), opts, &out))
	wantAll(t, out.String(), "| 99th percentile to Redis's", "| batches of 100, C = 16, to Redis | ", "| 256 goroutines on a Go client", "| leases renewed a second")
}

func TestCheckSpread(t *testing.T) {
	for leaders, spread := range map[string]bool{
		"a,b,c,a": true,
		"c":       true,
		"a,b,b,a": false,
		"a,a,a,a": false,
		"a,b,c,":  false,
	} {
		var shards []api.Shard
		for leader := range strings.SplitSeq(leaders, ",") {
			shards = append(shards, api.Shard{Leader: leader, Replicas: threeNames})
		}
		if err := checkSpread(shards, threeNames); (err == nil) != spread {
			t.Errorf("leaders %s: got %v, want spread = %t", leaders, err, spread)
		}
	}
	if checkSpread([]api.Shard{{Leader: "a", Replicas: []string{"a", "b"}}}, threeNames) == nil {
		t.Error("a shard that is a replica short counted as spread")
	}
}
