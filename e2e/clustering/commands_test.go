package clustering

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestClusterCommands(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1")
	// The first address is the member that will die.
	addrs := "--addr=" + strings.Join([]string{c[2].Addr, c[0].Addr, c[1].Addr}, ",")
	shown := decode[api.Cluster](t, succeeds(t, "get", "cluster", addrs, "--json"))
	portdtest.Equal(t, "the cluster's id", shown.ID, describe(t, c[0]).ID)
	portdtest.Equal(t, "verify", succeeds(t, "cluster", "verify", addrs), "ok\n")
	portdtest.Equal(t, "verify", decode[api.Verification](t, succeeds(t, "cluster", "verify", addrs, "--json")), api.Verification{OK: true})
	portdtest.Equal(t, "resume", succeeds(t, "cluster", "resume", addrs), "The cluster was granting already.\n")

	c[2].Kill()
	c[0].WaitReady()
	table := succeeds(t, "get", "cluster", addrs)
	for _, row := range []string{`MEMBER +STATE +ADDRESS`, `a +alive +` + c[0].Addr, `c +down +` + c[2].Addr, `0 +\S+ +a,b,c`} {
		if !regexp.MustCompile(`(?m)^` + row).MatchString(table) {
			t.Errorf("no row matches %q in:\n%s", row, table)
		}
	}
	verdict := decode[api.Verification](t, exits(t, portdtest.Run(t, "cluster", "verify", addrs, "--json"), 1, "did not verify"))
	portdtest.Contains(t, strings.Join(verdict.Problems, "\n"), "meta on c could not be checked", "shard-0 on c could not be checked")

	portdtest.Equal(t, "remove", succeeds(t, "cluster", "remove", "C", addrs, "--json"), "{\n  \"deleted\": true\n}\n")
	again := exits(t, portdtest.Run(t, "cluster", "remove", "c", addrs, "--json"), 1, "no member c")
	portdtest.Equal(t, "a second remove", decode[api.DeleteResponse](t, again).Deleted, false)
	portdtest.Equal(t, "verify", succeeds(t, "cluster", "verify", addrs), "ok\n")
}

func TestClientCommandsExitByTheirOutcome(t *testing.T) {
	t.Parallel()
	m, stopped := portdtest.Serve(t, "--name", "a"), portdtest.NewMember(t)
	for _, test := range []struct {
		command, addr string
		code          int
		stderr        string
	}{
		{"get cluster", m.Addr, 0, ""},
		{"cluster remove a", m.Addr, 1, "a is the last member"},
		{"get cluster", stopped.Addr, 1, "cannot reach portd at " + stopped.Addr},
		{"get cluster", "ftp://" + m.Addr, 2, "neither a HOST:PORT nor an HTTP URL"},
		{"cluster remove", m.Addr, 2, "--help"},
		{"cluster verify now", m.Addr, 2, "--help"},
	} {
		exits(t, portdtest.Run(t, append(strings.Fields(test.command), "--addr", test.addr)...), test.code, test.stderr)
	}
}

func TestClusterScriptStartsAndStopsThreeMembers(t *testing.T) {
	t.Parallel()
	first := portdtest.ReserveSixPorts(t)
	script := portdtest.Command{
		Program: must(filepath.Abs("../../scripts/cluster.sh"))(t),
		Args:    []string{"--shards", "2"},
		Env:     []string{"PORTD=" + portdtest.Binary(t), "DATA=" + t.TempDir(), "FIRST_PORT=" + strconv.Itoa(first)},
	}.Start(t)
	stop := func() portdtest.Exit {
		script.Signal(syscall.SIGTERM) // SIGKILL would orphan the members
		return script.Wait()
	}
	defer stop()

	var members []*portdtest.Client
	for port := first; port < first+6; port += 2 {
		members = append(members, portdtest.NewClient(t, portdtest.Loopback(port)))
		script.WaitReadyAt(members[len(members)-1])
	}
	formed := must(portdtest.Persist(members[0].Cluster))(t)
	portdtest.Equal(t, "the members and shards", []int{len(formed.Members), len(formed.Shards)}, []int{3, 2})

	exit := stop()
	portdtest.Equal(t, "the members that stopped in order", strings.Count(exit.Stderr, "msg=stopping\n"), 3)
	for _, m := range members {
		portdtest.Contains(t, exit.Stdout, m.Addr)
		if m.Ready() == nil {
			t.Errorf("%s has outlived the script", m.Addr)
		}
	}
}
