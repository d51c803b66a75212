package portdtest

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"
)

// RunCrowded is TestMain for tests that mostly wait for timers, elections and
// processes, so that one a core would leave the cores idle. A -parallel on the
// command line still wins.
func RunCrowded(m *testing.M, perCore int) {
	if err := flag.Set("test.parallel", strconv.Itoa(perCore*runtime.GOMAXPROCS(0))); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
