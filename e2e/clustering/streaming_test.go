package clustering

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/portdtest"
)

// bulkSize is about what fillBulk adds to a backup. It is more than the buffers of a connection hold.
const bulkSize = 40 << 20

// fillBulk grants leases of 4 KiB, a hundred on each node, and returns their number.
func fillBulk(t *testing.T, m *portdtest.Member) (leases int) {
	t.Helper()
	labels := api.Labels{}
	for i := range api.MaxLabels {
		labels[fmt.Sprint("key", i)] = strings.Repeat("v", 120)
	}
	for node := range bulkSize / (100 * 4 << 10) {
		var ops []api.BatchOp
		for id := range 100 {
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: fmt.Sprint("n", node), ID: strconv.Itoa(id), Ports: []api.Port{{}}, Labels: labels}})
		}
		portdtest.Eventually(t, func() error {
			results, err := m.Batch(ops...)
			for _, result := range results {
				if result.Error != nil {
					return result.Error
				}
			}
			return err
		})
		leases += len(ops)
	}
	return leases
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory runs a command that must succeed, and returns the most memory that it was seen to
// have. Its rusage will not do, as that starts at the peak of the test's own process.
func peakMemory(t *testing.T, program string, args ...string) (bytes int) {
	t.Helper()
	p := portdtest.Command{Program: program, Args: args}.Start(t)
	for began := time.Now(); !p.Exited() && time.Since(began) < portdtest.Patience; time.Sleep(time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid())) // it fails once the process has ended
		if found := highWaterMark.FindSubmatch(status); found != nil {
			bytes = must(strconv.Atoi(string(found[1])))(t) << 10
		}
	}
	exits(t, p.Wait(), 0)
	return bytes
}

func liveHeap(t *testing.T, m *portdtest.Member) int {
	t.Helper()
	must(m.Send("GET", "/debug/pprof/heap?gc=1", ""))(t)
	return int(must(m.Metrics())(t)["go_memstats_heap_alloc_bytes"])
}

// startDownload returns the body of a backup that has begun. The test reads it at its own pace.
func startDownload(t *testing.T, m *portdtest.Member) io.ReadCloser {
	t.Helper()
	return must(portdtest.Persist(func() (io.ReadCloser, error) {
		request := must(http.NewRequestWithContext(t.Context(), "GET", "http://"+m.Addr+"/v1/cluster/snapshot", nil))(t)
		response, err := http.DefaultClient.Do(request)
		portdtest.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		if response.StatusCode != http.StatusOK {
			return nil, portdtest.Response{Status: response.StatusCode, Body: string(must(io.ReadAll(response.Body))(t))}.Err()
		}
		return response.Body, nil
	}))(t)
}

func TestBackupCommandsDoNotHoldTheFile(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		portdtest.Lacks(t, "/proc")
	}
	m := portdtest.ServeWithoutRace(t, "--shards", "16")
	file := backupPath(t)
	base := 0
	for range 5 { // so short a run may end between two samples
		base = max(base, peakMemory(t, m.Program, "snapshot", "save", file, "--addr", m.Addr))
	}
	wantLean := func(args ...string) {
		t.Helper()
		if growth := peakMemory(t, m.Program, args...) - base; growth > bulkSize*3/4 {
			t.Errorf("portd %v takes %d MiB more for a backup of %d MiB", args, growth>>20, bulkSize>>20)
		}
	}
	fillBulk(t, m)
	wantLean("snapshot", "save", file, "--addr", m.Addr)
	wantLean("snapshot", "inspect", file)
	wantLean("snapshot", "restore", file, "--data-dir", filepath.Join(t.TempDir(), "restored"), "--shards", "15")
	m.Stop()
	wantLean(salvage(file, m)...)
}

func TestBackupStreamsFromAnotherLeaderAndFailsWithIt(t *testing.T) {
	t.Parallel()
	leader := portdtest.Serve(t, "--name", "a", "--shards", "1", "--replicas", "1")
	m := portdtest.Serve(t, "--name", "b", "--join", leader.PeerAddr())
	leases := fillBulk(t, leader)

	before := liveHeap(t, leader) + liveHeap(t, m)
	paused := startDownload(t, m)
	if growth := liveHeap(t, leader) + liveHeap(t, m) - before; growth > bulkSize/2 {
		t.Errorf("the members hold %d MiB for a backup of %d MiB", growth>>20, bulkSize>>20)
	}
	// A paused backup holds up no other and no write, and lacks the writes that follow its start.
	// The other is left early: on a busy machine, a whole one could outlast the server's patience with the pause.
	other := startDownload(t, m)
	must(io.CopyN(io.Discard, other, bulkSize/10))(t)
	portdtest.NoError(t, other.Close())
	must(allocate(t, m, "n0", "later"))(t)
	portdtest.Equal(t, "the leases", must(backup.Inspect(paused))(t).Leases, leases)

	portdtest.Eventually(t, func() error {
		if strings.Contains(must(leader.Send("GET", "/debug/pprof/goroutine?debug=1", ""))(t).Body, "(*Streams).Offer") {
			return errors.New("the leader still keeps a view for a client that has left")
		}
		return nil
	})

	doomed := startDownload(t, m)
	leader.Kill()
	portdtest.Fails(t, portdtest.ErrorOf(io.Copy(io.Discard, doomed)), io.ErrUnexpectedEOF)
	m.WaitLog("a backup broke off")
}

func TestBackupsWorkThroughEveryMemberDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	c := portdtest.NewCluster(t, 2, "--shards", "2", "--replicas", "1")
	c[0].Program = portdtest.Released(t)
	c.Start()
	promises := newLedger(t)
	promises.fill(c...)
	for _, m := range c {
		file := save(t, m)
		// The released command reads what either member has sent.
		exits(t, portdtest.Command{Program: c[0].Program, Args: []string{"snapshot", "inspect", file}}.Start(t).Wait(), 0)
		promises.audit(restore(t, file))
	}
}
