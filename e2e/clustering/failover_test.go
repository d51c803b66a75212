package clustering

import (
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestAKilledLeaderIsReplacedWithoutATimeout(t *testing.T) {
	t.Parallel()
	c, promises := portdtest.ServeCluster(t, 3, "--shards", "1"), newLedger(t)
	// On a busy machine the survivors may be too slow to confer, and then wait as usual.
	const tries = 20
	for try := 1; ; try++ {
		leader := c.Named(awaitShape(t, c[0], spreadOver("a", "b", "c")).Shards[0].Leader)
		survivors := without(c, leader)
		promises.during(survivors, leader.Kill)
		promises.fill(survivors[0])
		leader.Start()
		leader.WaitReady()
		if strings.Contains(survivors[0].Log()+survivors[1].Log(), `called an election, as the leader refuses connections" group=shard-0`) {
			break
		}
		if try == tries {
			t.Fatalf("no survivor called an election after any of %d kills", tries)
		}
	}
	promises.audit(c...)
}
