package fleetagent

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"
)

// These tests mostly wait for timers and processes, so one a core would leave
// the cores idle. A -parallel on the command line still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(4*runtime.GOMAXPROCS(0))); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
