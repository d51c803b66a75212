package agents

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestOnlyALeaseWithATTLShowsItAndEnds(t *testing.T) {
	m := serve(t)
	if text := m.text("POST", "/v1/allocate", `{"node":"n1","id":"lasting","ports":[{}]}`); strings.Contains(text, "ttl") || strings.Contains(text, "expiresIn") {
		t.Errorf("a lease without a TTL shows one: %s", text)
	}
	asked := time.Now()
	portdtest.Contains(t, m.text("POST", "/v1/allocate", `{"node":"n1","id":"brief","ports":[{}],"ttl":"1000ms"}`), `"ttl":"1s"`, `"expiresIn":"1s"`)

	m.awaitEnd("brief")
	tookAtLeast(t, "the expiry", asked, second)
	equal(t, "the leases", idsOf(m.leases("")), []string{"lasting"})
	equal(t, "the expired port", m.portState("n1", 7001), api.PortFree)
}

func TestEachKindOfRenewalStartsTheTTLAgain(t *testing.T) {
	t.Parallel()
	// A short TTL could run out on a busy machine, so this reads the countdown of a long one.
	const ttl = api.Duration(time.Minute)
	for name, renew := range map[string]func(member, api.Lease){
		"renew":    func(m member, lease api.Lease) { m.renew("n1", lease.ID) },
		"allocate": func(m member, lease api.Lease) { m.grant(lasting(ttl, ask(lease.ID))) },
		"sync":     func(m member, lease api.Lease) { m.sync(api.SyncRequest{Node: "n1", Leases: []api.Lease{lease}}) },
	} {
		t.Run(name, func(t *testing.T) {
			m := serve(t)
			lease := m.grant(lasting(ttl, ask("a-renewed")))
			m.grant(lasting(ttl, ask("b-younger")))
			awaitEqual(t, "whether time has passed", true, func() bool { return m.leases("")[1].ExpiresIn < ttl-second/4 })
			renew(m, lease)
			if leases := m.leases(""); leases[0].ExpiresIn <= leases[1].ExpiresIn || leases[0].Serial != lease.Serial {
				t.Errorf("the older lease was not renewed: %+v", leases)
			}
		})
	}
}

func TestRenewCountsLeasesAndNamesTheMissing(t *testing.T) {
	m := serve(t)
	m.grant(lasting(forever, ask("timed")))
	m.grant(ask("untimed"))
	equal(t, "all there", m.text("POST", "/v1/renew", `{"node":"N1","ids":["timed","untimed"]}`), `{"renewed":2,"missing":[]}`)
	equal(t, "one missing", m.text("POST", "/v1/renew", `{"node":"n1","ids":["Timed","timed"]}`), `{"renewed":1,"missing":["Timed"]}`)
	equal(t, "another node", m.text("POST", "/v1/renew", `{"node":"n2","ids":["timed"]}`), `{"renewed":0,"missing":["timed"]}`)
	refusal(t, m.try("GET", "/v1/nodes/n2", ""), api.ErrNotFound)
}

// survivesOutage checks that the time between stop and resume, which is longer
// than the TTL, is added to the life of a lease.
func survivesOutage(t *testing.T, through member, stop, resume func()) {
	t.Helper()
	// The clock counts up to two ticks of a gap, and a signal takes a moment to land.
	const slack = second / 2
	// On a busy machine a short lease may end before the outage begins. A longer one is then tried.
	for _, ttl := range []api.Duration{2 * second, 8 * second, 32 * second} {
		id, outage := "for-"+time.Duration(ttl).String(), ttl+second
		asked := time.Now()
		through.grant(lasting(ttl, ask(id)))
		stop()
		if time.Since(asked) > time.Duration(ttl-slack) {
			resume()
			continue
		}
		time.Sleep(time.Duration(outage))
		resume()
		through.awaitEnd(id)
		tookAtLeast(t, "the expiry", asked, ttl+outage-slack)
		return
	}
	t.Fatal("no lease lasted from its grant until the outage")
}

func TestDowntimeDoesNotCount(t *testing.T) {
	m := serve(t)
	survivesOutage(t, m, func() { m.Kill() }, m.Restart)
}

func TestAStoppedProcessDoesNotCount(t *testing.T) {
	m := serve(t)
	survivesOutage(t, m, func() { m.Signal(syscall.SIGSTOP) }, func() { m.Signal(syscall.SIGCONT) })
}

func TestTimeWithoutQuorumDoesNotCount(t *testing.T) {
	leader, followers := serveThree(t, "--shards", "1").split(leadsShardZero)
	survivesOutage(t, leader, func() { followers[0].Kill(); followers[1].Kill() }, followers[0].Restart)
}

func TestFailoverNeitherEndsNorKeepsALease(t *testing.T) {
	const ttl = 3 * second
	leader, followers := serveThree(t, "--shards", "1").split(leadsShardZero)
	asked := time.Now()
	followers[0].grant(lasting(ttl, ask("a")))
	leader.Kill()
	followers[0].awaitEnd("a")
	tookAtLeast(t, "the expiry", asked, ttl)
}

func TestTermsShorterThanTheTTLDoNotKeepALease(t *testing.T) {
	const term = 400 * time.Millisecond
	m := serve(t, "--shards", "1")
	m.grant(lasting(second, ask("a")))
	awaitEqual(t, "the number of leases", 0, func() int {
		time.Sleep(term)
		m.Kill()
		m.Restart()
		return len(m.leases(""))
	})
}

func TestARepeatSetsTheTTL(t *testing.T) {
	m := serve(t)
	first := m.grant(ask("a"))
	const hour = api.Duration(time.Hour)
	repeated := m.grant(lasting(hour, ask("a")))
	equal(t, "the serial", repeated.Serial, first.Serial)
	equal(t, "the TTL", repeated.TTL, hour)
	equal(t, "the TTL after a repeat that gives none", m.grant(ask("a")).TTL, hour)

	m.Kill()
	m.Restart()
	equal(t, "the TTL after a restart", m.leases("")[0].TTL, hour)
	m.grant(lasting(second, ask("a")))
	m.awaitEnd("a")
}
