package e2e

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func shardCount(t *testing.T, client *portdtest.Client) int {
	t.Helper()
	return int(must(client.Metrics())(t).Sum("portd_shard_leader"))
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	client, dir := portdtest.NewClient(t, portdtest.Loopback(portdtest.ReservePort(t))), t.TempDir()
	process := portdtest.Command{Args: []string{"serve"}, Env: []string{
		"PORTD_DATA_DIR=" + dir,
		"PORTD_LISTEN=" + client.Addr,
		"PORTD_SHARDS=2",
		"PORTD_RANGE=default=1-5,9, voice=7",
		"PORTD_LOG_LEVEL=error",
	}}.Start(t)
	process.WaitReadyAt(client)

	equal(t, "shards", shardCount(t, client), 2)
	equal(t, "ranges", rangesOf(t, client, ""), []string{"default=1-5,9", builtInServices, "voice=7"})
	must(os.Stat(filepath.Join(dir, "state")))(t)
	process.Stop()
	equal(t, "the log", process.Log(), "")
}

func TestFlagsWinOverVariables(t *testing.T) {
	t.Parallel()
	m := portdtest.NewMember(t, "--shards", "1", "--range", "flag=1")
	m.Env = []string{"PORTD_SHARDS=many", "PORTD_RANGE=variable=2", "PORTD_LISTEN=nonsense"}
	m.Start()
	m.WaitReady()
	equal(t, "shards", shardCount(t, m.Client), 1)
	equal(t, "ranges", rangesOf(t, m.Client, ""), []string{builtInDefault, "flag=1", builtInServices})
}

func TestDefaults(t *testing.T) {
	t.Setenv("PORTD_SHARDS", "1") // the harness must not pass it on
	client, dir := portdtest.NewClient(t, portdtest.Loopback(portdtest.ReservePort(t))), t.TempDir()
	portdtest.Command{Args: []string{"serve", "--listen", client.Addr}, Dir: dir}.Start(t).WaitReadyAt(client)
	equal(t, "shards", shardCount(t, client), defaultShards)
	must(os.Stat(filepath.Join(dir, "portd-data", "state")))(t)
}

func TestRangeFlagAddsButNeverChanges(t *testing.T) {
	m := serve(t, "--range", "default=10-20", "--range", "same=1,2")
	equal(t, "ranges at creation", rangesOf(t, m.Client, ""), []string{"default=10-20", "same=1-2", builtInServices})
	must(m.DeleteRange("services"))(t)
	m.Stop()

	m.Flags = []string{"--range", "default=30-40", "--range", "same=2,1", "--range", "voice=50"}
	m.Restart()
	equal(t, "ranges later", rangesOf(t, m.Client, ""), []string{"default=10-20", "same=1-2", "voice=50"})
	equal(t, "picks", hostPorts(t, m, "n1", "a", dynamic, api.Port{Range: "voice"}), []int{10, 50})
	m.Stop()
	equal(t, "warnings about ranges", strings.Count(m.Log(), "differs from --range"), 1)
	contains(t, m.Log(), "level=WARN", "range=default stored=10-20 flag=30-40")
}

func TestShardsAreFixedAtCreation(t *testing.T) {
	m := serve(t, "--shards", "3")
	m.Stop()
	m.Flags = []string{"--shards", "4"}
	m.Restart()
	m.WaitLog("--shards differs", "stored=3")
	equal(t, "shards", shardCount(t, m.Client), 3)
}

func TestListeningBeyondLoopbackIsRefused(t *testing.T) {
	// The port is taken on loopback, so Linux would stop even a broken guard.
	m := serve(t)
	for _, host := range []string{"", "0.0.0.0", "::"} {
		exit := portdtest.Run(t, "serve", "--listen", net.JoinHostPort(host, strconv.Itoa(m.Port)))
		equal(t, "the exit status on "+host, exit.Code, 1)
		contains(t, exit.Stderr, "beyond loopback", "--insecure")
	}
}

func TestExitStatus(t *testing.T) {
	m := serve(t)
	for _, test := range []struct {
		args, env string
		code      int
		says      string
	}{
		{args: "--help", code: 0, says: "serve"},
		{args: "serve --help", code: 0, says: "--data-dir"},
		{args: "--version", code: 0, says: "portd "},
		{args: "version", code: 0, says: runtime.GOOS + "/" + runtime.GOARCH},
		{args: "serve", code: 1, says: "address already in use"},
		{args: "serve --data-dir " + os.DevNull, code: 1, says: "data directory"},
		{args: "unknown", code: 2, says: "unknown command"},
		{args: "version extra", code: 2, says: "extra"},
		{args: "serve extra", code: 2, says: "extra"},
		{args: "serve --unknown", code: 2, says: "--unknown"},
		{args: "serve --shards 0", code: 2, says: "--shards"},
		{args: "serve --range 7000-8000", code: 2, says: "NAME=PORTS"},
		{args: "serve", env: "PORTD_SHARDS=many", code: 2, says: "PORTD_SHARDS"},
	} {
		t.Run(test.env+" "+test.args, func(t *testing.T) {
			// The address is taken, so a command that is wrongly accepted ends too.
			env := append(strings.Fields(test.env), "PORTD_LISTEN="+m.Addr)
			exit := portdtest.Command{Args: strings.Fields(test.args), Env: env}.Start(t).Wait()
			equal(t, "the exit status", exit.Code, test.code)
			spoken, silent := exit.Stderr, exit.Stdout
			if test.code == 0 {
				spoken, silent = silent, spoken
			}
			contains(t, spoken, test.says)
			equal(t, "the other stream", silent, "")
		})
	}
}
