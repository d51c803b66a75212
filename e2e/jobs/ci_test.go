package jobs

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// listener serves on $PORT_WEB until somebody connects, and fails if the port is taken.
const listener = `
import os, signal, socket, sys
if os.environ["STUBBORN"] == "true":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
server = socket.create_server(("127.0.0.1", int(os.environ["PORT_WEB"])))
server.settimeout(120)
os.write(2, b"%d listens on %d\n" % (os.getpid(), server.getsockname()[1]))
server.accept()
`

// The TTLs are so long that only a free can end a lease before the test does.
const (
	throughRun = `exec portd run --ttl 1h --timeout 1m -p web -- sh -c '"$PYTHON" -Sc "$LISTENER"; exit $?'`
	throughEnv = `set -e
lease=$(portd allocate --env --ttl 1h --timeout 1m -p web)
set -a; eval "$lease"; set +a
trap 'portd free --timeout 1m --id "$LEASE_ID" --serial "$LEASE_SERIAL"' EXIT
trap 'kill $!; exit 143' TERM
sh -c 'exec "$PYTHON" -Sc "$LISTENER"' &
wait $!`
)

type job struct {
	*portdtest.Process
	script              string
	cancelled, stubborn bool
	// pid and port are the listener's.
	pid, port int
}

var listeningOn = regexp.MustCompile(`(\d+) listens on (\d+)\n`)

func (j *job) awaitPort(t *testing.T) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if j.Exited() {
			t.Fatalf("a job failed: %+v", j.Wait())
		}
		match := listeningOn.FindStringSubmatch(j.Log())
		if match == nil {
			return errors.New("a job does not listen")
		}
		j.pid, j.port = must(strconv.Atoi(match[1]))(t), must(strconv.Atoi(match[2]))(t)
		return nil
	})
}

// finish has the listener end by itself.
func (j *job) finish(t *testing.T) {
	t.Helper()
	portdtest.NoError(t, must(net.Dial("tcp", portdtest.Loopback(j.port)))(t).Close())
}

func (j *job) awaitEnd(t *testing.T) {
	t.Helper()
	want := 0
	if j.cancelled {
		want = 128 + int(syscall.SIGTERM)
	}
	portdtest.Equal(t, "a job's status", j.Wait().Code, want)
}

// Each wave starts while listeners that ignored the cancellation of their jobs are
// still there, and the range is so small that picks come round to their ports.
func TestAHundredJobsOfWhichAThirdAreCancelled(t *testing.T) {
	t.Parallel()
	const waves, jobsInWave = 5, 20
	c := portdtest.ServeCluster(t, 3, bindableRange(t, 36))
	sh := portdtest.Program(t, "sh")
	env := append(environmentOf(t, c...), "PYTHON="+portdtest.Program(t, "python3"), "LISTENER="+listener)

	var lingering []*job
	for wave := range waves {
		var jobs []*job
		for i := wave * jobsInWave; len(jobs) < jobsInWave; i++ {
			j := &job{script: []string{throughRun, throughEnv}[i%2], cancelled: i%3 == 0, stubborn: i%9 == 0}
			j.Process = portdtest.Command{Program: sh, Args: []string{"-c", j.script}, Env: append(env, fmt.Sprint("STUBBORN=", j.stubborn))}.Start(t)
			jobs = append(jobs, j)
		}
		for _, j := range jobs {
			j.awaitPort(t)
		}
		switch wave {
		case 1:
			hangFirst(t, c)
		case 3:
			c[0].Signal(syscall.SIGCONT)
		}
		for _, j := range lingering {
			j.endStubborn(t, c[1])
		}
		lingering = endAllButTheStubborn(t, jobs)
	}
	for _, j := range lingering {
		j.endStubborn(t, c[1])
	}
	awaitNoLeases(t, c[1])
}

func endAllButTheStubborn(t *testing.T, jobs []*job) (stubborn []*job) {
	for _, j := range jobs {
		if j.cancelled {
			j.Signal(syscall.SIGTERM)
		} else {
			j.finish(t)
		}
	}
	for _, j := range jobs {
		if j.stubborn {
			stubborn = append(stubborn, j)
		} else {
			j.awaitEnd(t)
		}
	}
	return stubborn
}

// endStubborn kills a listener that has ignored SIGTERM, unless run has. Under run it must have had its lease until then.
func (j *job) endStubborn(t *testing.T, m *portdtest.Member) {
	t.Helper()
	holders := leasesOf(t, m, fmt.Sprint("port=", j.port))
	if wasAlive := !j.Exited() && syscall.Kill(j.pid, syscall.SIGKILL) == nil; wasAlive && j.script == throughRun {
		portdtest.Equal(t, "the leases of a port that is still bound", len(holders), 1)
	}
	j.awaitEnd(t)
}
