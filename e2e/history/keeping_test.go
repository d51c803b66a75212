package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// compacting is so many batches of churn that a single shard takes a snapshot, which a new or restarted replica then starts from.
const compacting = 35

func TestHistoryOutlastsTheReplacementOfEveryMember(t *testing.T) {
	t.Parallel()
	members := portdtest.ServeCluster(t, 3, "--shards", "1")
	u := user{t: t, member: members[0]}
	cursor := u.now()
	must(persist(func() (api.Lease, error) { return members[1].Allocate("n1", "old", api.Port{HostPort: 9000}) }))(t)
	during := time.Now()
	must(persist(func() (bool, error) { return members[2].Free("n1", "old") }))(t)
	churned := churnAmidElections(t, members[0], "a", compacting)

	var target atomic.Pointer[portdtest.Member]
	var granted []string
	var load errgroup.Group
	target.Store(members[2])
	load.Go(func() error {
		for m := target.Load(); m != nil; m = target.Load() {
			// One that fails is repeated, which must make no second event.
			if id := fmt.Sprint("load-", len(granted)); portdtest.ErrorOf(m.Allocate("loaded", id, []api.Port{}...)) == nil {
				granted = append(granted, id)
			}
			time.Sleep(10 * time.Millisecond) // the machine has few cores
		}
		return nil
	})
	for i := range 3 {
		next := portdtest.Serve(t, "--name", portdtest.NameOf(3+i), "--join", members[2].PeerAddr())
		target.Store(next)
		u.member = next
		portdtest.NoError(t, u.remove(portdtest.NameOf(i)))
		members[0].Kill()
		members = append(members[1:], next)
	}
	target.Store(nil)
	portdtest.NoError(t, load.Wait())

	// Each has all of it by itself.
	for _, m := range members {
		u.member = m
		for _, stale := range []string{"stale=false", "stale=true"} {
			history := u.history("node=n1&port=9000&at=" + param(during) + "&" + stale)
			portdtest.Equal(t, "the old question", fmt.Sprint(len(history.Items), history.CompleteSince.Before(during)), "1 true")
		}
	}
	var loaded []string
	events := u.events(cursor, "kind=lease")
	for _, e := range events {
		if lease := e.Object.(*api.Lease); lease.Node == "loaded" {
			loaded = append(loaded, lease.ID)
		}
	}
	portdtest.Equal(t, "the events from before", len(events)-len(loaded), 2+churned)
	portdtest.Equal(t, "the grants meanwhile", loaded[:min(len(loaded), len(granted))], granted)
	portdtest.Equal(t, "the members' events", brief(u.events(cursor, "kind=member")), slices.Repeat([]string{"member created", "member changed", "member removed"}, 3))
}

func TestHistoryStaysWithinItsSizeAndOutlastsAKill(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--shards", "1", "--history-size", "1MiB")
	u := user{t: t, member: m}
	must(m.Allocate("n1", "held", api.Port{HostPort: 9000}))(t)
	must(m.Allocate("n1", "ended", api.Port{HostPort: 9001}))(t)
	must(m.Free("n1", "ended"))(t)
	old, early := u.now(), time.Now()
	for round := range compacting / 5 {
		churn(t, m, fmt.Sprint(round, "-"), 5)
		// A walk of the files takes time, and may count both a new file and one that made room for it.
		if size := historyBytes(m); size > 1<<20+1<<17 {
			t.Fatalf("the history has %d bytes", size)
		}
	}
	recent := u.now()
	churned := churn(t, m, "last", 2)

	for range 2 {
		portdtest.Fails(t, portdtest.ErrorOf(u.page("after="+old)), api.ErrExpired, "dropped")
		portdtest.Equal(t, "the events after a recent cursor", len(u.events(recent, "")), churned)
		portdtest.Equal(t, "a lease that is held since before", len(u.history("port=9000&at="+param(early)).Items), 1)
		forgotten := u.history("port=9001")
		portdtest.Equal(t, "one that ended before", len(forgotten.Items), 0)
		oldest := must(u.page("limit=1"))(t).Items[0].Time
		if since := forgotten.CompleteSince; !since.After(early) || since.After(oldest.Add(time.Millisecond)) {
			t.Errorf("it is complete since %v, but dropped what happened at %v and keeps %v", since, early, oldest)
		}
		m.Kill()
		m.Restart()
	}
}

func TestACursorExpiresWithTheAgeOfWhatFollowsIt(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--history", "6s")
	u := user{t: t, member: m}
	before, waited := u.now(), make(chan string)
	go func() {
		page, err := u.page("id=late&wait=1m&after=" + before)
		waited <- fmt.Sprint(brief(page.Items), err)
	}()
	awaitWaiter(t, m)
	began := time.Now()
	must(m.Allocate("n1", "a", api.Port{}))(t)
	after := u.now()
	portdtest.Eventually(t, func() error {
		if _, err := u.page("after=" + before); !errors.Is(err, api.ErrExpired) {
			return fmt.Errorf("the cursor has not expired: %w", err)
		}
		return nil
	})
	portdtest.Equal(t, "it was kept for its age", time.Since(began) >= 6*time.Second-time.Millisecond, true)
	portdtest.Equal(t, "the oldest events", brief(u.events("", "")), nil)
	must(m.Free("n1", "a"))(t)
	portdtest.Equal(t, "the events after a cursor that has missed nothing", brief(u.events(after, "")), []string{"lease ended freed"})
	must(m.Allocate("n1", "late", api.Port{}))(t)
	portdtest.Equal(t, "the answer to one who waited all the while", <-waited, "[lease granted] <nil>")

	other := user{t: t, member: portdtest.Serve(t)}
	portdtest.Fails(t, portdtest.ErrorOf(other.page("after="+after)), api.ErrExpired, "another cluster")
}

func TestDamageIsMendedFromAnotherReplicaOrElseAdmitted(t *testing.T) {
	t.Parallel()
	members := portdtest.ServeCluster(t, 2, "--shards", "1")
	u := user{t: t, member: members[0]}
	cursor, began := u.now(), time.Now()
	churned := churnAmidElections(t, members[0], "a", compacting)
	members[0].Stop()
	paths := must(filepath.Glob(filepath.Join(members[0].DataDir, "state/shard-0/history/*.events")))(t)
	data := must(os.ReadFile(paths[0]))(t)
	clear(data[1000:2000])
	portdtest.NoError(t, os.WriteFile(paths[0], data, 0o600))
	members[0].Restart()
	portdtest.Eventually(t, func() error { return portdtest.ErrorOf(u.page("stale=true&after=" + cursor)) })
	members[0].WaitLog("a part of the history is damaged")
	portdtest.Equal(t, "the events", len(u.events(cursor, "kind=lease")), churned)

	for _, m := range members {
		m.Stop()
		portdtest.NoError(t, os.RemoveAll(filepath.Join(m.DataDir, "state/shard-0/history")))
	}
	members.Start()
	must(persist(func() (api.Lease, error) { return members[1].Allocate("n1", "a", api.Port{}) }))(t)
	portdtest.Fails(t, portdtest.ErrorOf(u.page("after="+cursor)), api.ErrExpired)
	portdtest.Equal(t, "completeSince follows what is lost", u.history("id=a0").CompleteSince.After(began), true)
}

func TestALeaderThatCannotWriteItsHistoryGrantsAndKeepsTheReplicaThatCan(t *testing.T) {
	t.Parallel()
	members := portdtest.ServeCluster(t, 2, "--shards", "1", "--history-size", "8MiB")
	u := user{t: t, member: members[0]}
	cursor, leader := u.now(), ""
	portdtest.Eventually(t, func() error {
		if leader = must(persist(members[0].Cluster))(t).Shards[0].Leader; leader == "" {
			return errors.New("the shard shows no leader")
		}
		return nil
	})
	broken, sound := members.Named(leader), map[string]string{"a": "b", "b": "a"}[leader]
	inTheWay := filepath.Join(broken.DataDir, "state/shard-0/history")
	portdtest.NoError(t, os.WriteFile(inTheWay, nil, 0o600))
	churned := churnAmidElections(t, broken, "a", 5)
	broken.WaitLog("cannot write the history")
	portdtest.Equal(t, "portd_history_ok", must(broken.Metrics())(t)["portd_history_ok"], 0)
	u.member = broken
	portdtest.Equal(t, "the events", len(u.events(cursor, "kind=lease")), churned)
	portdtest.Equal(t, "the leases that have ended", len(u.history("id=a0").Items), 20)

	removed := make(chan error)
	go func() { removed <- u.remove(sound) }()
	u.await("kind=member&action=changed")
	select {
	case err := <-removed:
		t.Fatalf("the only whole history was removed: %v", err)
	case <-time.After(time.Second):
	}
	portdtest.NoError(t, os.Remove(inTheWay))
	portdtest.NoError(t, <-removed)
	portdtest.Equal(t, "the events afterwards", len(u.events(cursor, "kind=lease")), churned)
}

func TestHistoryLeavesRoomOnASmallDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if exit := (portdtest.Command{Program: portdtest.Program(t, "mount"), Args: []string{"-t", "tmpfs", "-o", "size=28m", "tmpfs", dir}}).Start(t).Wait(); exit.Code != 0 {
		portdtest.Lacks(t, "the right to mount a tmpfs: %s", exit.Stderr)
	}
	t.Cleanup(func() {
		portdtest.Command{Program: portdtest.Program(t, "umount"), Args: []string{"-l", dir}}.Start(t).Wait()
	})
	m := portdtest.NewMember(t, "--shards", "1")
	m.DataDir, m.Program = filepath.Join(dir, "data"), portdtest.BinaryWithoutRace(t)
	m.Restart()
	churn(t, m, "a", 400) // more history than the disk has room for
	m.WaitLog("the disk is nearly full")
	portdtest.Equal(t, "the newest events", brief(must(user{t: t, member: m}.page("last=1"))(t).Items), []string{"lease ended freed"})
}
