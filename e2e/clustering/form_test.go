package clustering

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestFoundersFormOneClusterAndAnyTakesAnyRequest(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	formed := awaitShape(t, c[0], spreadOver("a", "b", "c"), evenlyLed)
	for i, m := range c {
		portdtest.Equal(t, "the cluster's id", describe(t, m).ID, formed.ID)
		portdtest.Equal(t, "the addresses", []string{formed.Members[i].Address, formed.Members[i].PeerAddress}, []string{m.Addr, m.PeerAddr()})
	}

	must(portdtest.Persist(func() (api.Range, error) { return c[0].PutRange("voice", "100") }))(t)
	voice := api.Port{Range: "voice"}
	granted := must(portdtest.Persist(func() (api.Lease, error) { return c[1].Allocate("n1", "first", voice) }))(t)
	// Two of the three forward, and must pass on answers and refusals whole.
	for _, m := range c {
		repeated := must(portdtest.Persist(func() (api.Lease, error) { return m.Allocate("n1", "first", voice) }))(t)
		portdtest.Equal(t, "the repeated lease", repeated, granted)
		portdtest.Equal(t, "the node's leases", leasesAt(t, m, "node=n1"), map[string]api.Lease{"first": granted})

		_, err := portdtest.Persist(func() (api.Lease, error) { return m.Allocate("n1", "second", api.Port{HostPort: 100}) })
		portdtest.Fails(t, err, api.ErrPortConflict)
		portdtest.Equal(t, "the holder", api.AsError(err).Holder, "first")
	}
}

func wantNoCluster(t *testing.T, m *portdtest.Member, reason string) {
	t.Helper()
	awaitObstacle(t, m, reason)
	portdtest.Fails(t, portdtest.ErrorOf(m.Allocate("n1", "early", api.Port{})), api.ErrUnavailable, "no cluster yet")
	if _, err := os.Stat(filepath.Join(m.DataDir, "state")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the member has made its state (%v)", err)
	}
}

func TestFoundersThatDisagreeFormNothing(t *testing.T) {
	t.Parallel()
	const settings = "differs in --shards, --replicas or --range"
	for name, test := range map[string]struct {
		flags  []string // of the second founder
		reason string
	}{
		"shards":       {[]string{"--shards", "2"}, settings},
		"replicas":     {[]string{"--replicas", "5"}, settings},
		"ranges":       {[]string{"--range", "default=1-9"}, settings},
		"name":         {[]string{"--name", "a"}, "two founders are named a"},
		"no bootstrap": {[]string{"--bootstrap-expect", "0"}, "--bootstrap-expect"},
	} {
		t.Run(name, func(t *testing.T) {
			c := portdtest.NewCluster(t, 2)
			c[1].Flags = append(c[1].Flags, test.flags...)
			c[0].Start()
			c[1].Start()
			for _, m := range c {
				wantNoCluster(t, m, test.reason)
				defer m.Stop()
			}
		})
	}
}

// A majority would do for Raft, but the third may be the one that has a cluster.
func TestEmptyFoundersWaitForTheThirdAndJoinItsCluster(t *testing.T) {
	t.Parallel()
	c := portdtest.NewCluster(t, 3)
	veteran, founderFlags := c[2], c[2].Flags
	veteran.Flags = []string{"--name", "c"}
	veteran.Restart()
	id, promises := describe(t, veteran).ID, newLedger(t)
	promises.fill(veteran)
	veteran.Stop()

	for _, m := range c[:2] {
		m.Start()
		wantNoCluster(t, m, "not all founders are in contact")
	}
	veteran.Flags = founderFlags
	veteran.Start()
	for _, m := range c {
		m.WaitReady()
		portdtest.Equal(t, "the cluster's id", awaitShape(t, m, spreadOver("a", "b", "c")).ID, id)
	}
	promises.audit(c...)
}

func TestWipedMajorityNeverFormsASecondCluster(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1")
	wipe(t, c[0])
	wipe(t, c[1])
	c[0].Start()
	c[1].Start()
	for _, m := range c[:2] {
		wantNoCluster(t, m, "cannot join through "+c[2].PeerAddr())
	}
}

func TestMemberOfAnotherClusterIsTurnedAway(t *testing.T) {
	t.Parallel()
	ours, theirs := portdtest.Serve(t, "--name", "a"), portdtest.Serve(t, "--name", "z")
	lease := must(allocate(t, theirs, "n1", "theirs"))(t)
	theirs.Stop()
	theirs.Flags = slices.Concat(theirs.Flags, []string{"--join", ours.PeerAddr()})
	theirs.Restart()
	theirs.WaitLog("--join names a member of another cluster")

	awaitShape(t, ours, spreadOver("a"))
	awaitShape(t, theirs, spreadOver("z"))
	portdtest.Equal(t, "our leases", leasesAt(t, ours, ""), nil)
	portdtest.Equal(t, "their leases", leasesAt(t, theirs, ""), map[string]api.Lease{"theirs": lease})
}

func TestJoiningAnAPIPortSaysSo(t *testing.T) {
	t.Parallel()
	mistaken := portdtest.NewMember(t, "--name", "b", "--join", portdtest.Serve(t).Addr)
	mistaken.Start()
	wantNoCluster(t, mistaken, "portd peer port")
}
