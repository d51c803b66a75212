package daemon

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestTheCollectorsPaceFollowsTheLiveHeap(t *testing.T) {
	awaitPercent := func(want uint64) {
		portdtest.Eventually(t, func() error {
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			if metrics.Read(percent); percent[0].Value.Uint64() != want {
				return fmt.Errorf("GOGC is %d, want %d", percent[0].Value.Uint64(), want)
			}
			return nil
		})
	}
	paceCollector()
	awaitPercent(mostGCPercent)
	large := make([]byte, garbageAllowed)
	awaitPercent(leastGCPercent)
	runtime.KeepAlive(large)
	awaitPercent(mostGCPercent)
}
