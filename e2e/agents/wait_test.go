package agents

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const waiters = "portd_waiters"

// enqueue sends an allocate that waits, and returns once the cluster has inLine of them.
func (c cluster) enqueue(through member, inLine int, request api.AllocateRequest) future[api.Lease] {
	through.t.Helper()
	request.Wait = api.MaxWait
	answer := inBackground(func() (api.Lease, error) { return through.allocate(request) })
	c.awaitGauge(waiters, inLine)
	return answer
}

func (m member) enqueue(inLine int, request api.AllocateRequest) future[api.Lease] {
	m.t.Helper()
	return cluster{m}.enqueue(m, inLine, request)
}

// abandonable sends a request until it is answered, and returns a function that closes its connection.
func (m member) abandonable(method, path, body string) (hangUp func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	send := func() (response portdtest.Response, _ error) {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+m.Addr+path, strings.NewReader(body))
		if err == nil {
			response, err = m.Do(request)
		}
		return response, cmp.Or(err, response.Err())
	}
	go func() { _, _ = portdtest.Persist(send) }() // nobody is left to hear of it
	return cancel
}

func TestWaitEndsWithTheRefusal(t *testing.T) {
	m := serve(t, "--range", "default=10")
	m.grant(ask("holder"))
	for code, request := range map[api.Code]api.AllocateRequest{api.ErrRangeExhausted: ask("late"), api.ErrPortConflict: ask("late", static(10))} {
		request.Wait = second / 4
		asked := time.Now()
		refusal(t, errorOf(m.allocate(request)), code)
		tookAtLeast(t, string(code), asked, request.Wait)
	}
	m.free("n1", "holder")
	equal(t, "the leases", m.leases(""), nil)
}

func TestOnlyALackOfPortsIsWaitedFor(t *testing.T) {
	m := serve(t)
	m.do("POST", "/v1/allocate", `{"node":"n1","id":"a","ports":[{}],"wait":"5m"}`)
	refusal(t, m.try("POST", "/v1/allocate", `{"node":"n1","id":"a","ports":[{},{}],"wait":"5m"}`), api.ErrIDConflict)
	refusal(t, m.try("POST", "/v1/allocate", `{"node":"n1","id":"b","ports":[{"range":"unknown"}],"wait":"5m"}`), api.ErrInvalid)

	results := must(call[api.BatchResponse](m, "POST", "/v1/batch", `{"ops":[{"allocate":{"node":"n1","id":"b","ports":[],"wait":"1s"}}]}`))(t).Results
	equal(t, "the field at fault in a batch", refusal(t, results[0].Error, api.ErrInvalid).Field, "wait")
}

func TestTheOldestWaiterThatFitsGoesFirst(t *testing.T) {
	m := serve(t, "--range", "default=10-11")
	m.grant(ask("ten"))
	m.grant(ask("eleven"))
	large := m.enqueue(1, ask("large", api.Port{Count: 2}))
	older := m.enqueue(2, ask("older"))
	younger := m.enqueue(3, ask("younger"))
	youngest := m.enqueue(4, ask("youngest"))

	m.free("n1", "ten")
	equal(t, "the port of the older", portOf(must(older())(t)), 10)
	m.free("n1", "eleven")
	equal(t, "the port of the younger", portOf(must(younger())(t)), 11)
	m.do("POST", "/v1/batch", `{"ops":[{"free":{"node":"n1","id":"older"}},{"free":{"node":"n1","id":"younger"}}]}`)
	equal(t, "the block", portOf(must(large())(t)), 10)
	m.free("n1", "large")
	must(youngest())(t)
}

func TestWhatWakesAWaiter(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		method, path, body string
		port               int
	}{
		"a free":               {"POST", "/v1/free", `{"node":"n1","id":"holder"}`, 10},
		"a sync":               {"POST", "/v1/sync", `{"node":"n1","leases":[],"upToSerial":1000}`, 10},
		"a forced delete":      {"DELETE", "/v1/nodes/n1?force=true", "", 10},
		"a wider range":        {"PUT", "/v1/ranges/default", `{"ports":"10-12"}`, 12},
		"the node's own range": {"PATCH", "/v1/nodes/n1", `{"ranges":{"default":"20"}}`, 20},
		"fewer reserved ports": {"PATCH", "/v1/nodes/n1", `{"reserved":null}`, 11},
	} {
		t.Run(name, func(t *testing.T) {
			m := serve(t, "--range", "default=10-11")
			m.patchNode("n1", `{"reserved":"11"}`)
			m.grant(ask("holder"))
			waiter := m.enqueue(1, ask("waiter"))
			m.do(test.method, test.path, test.body)
			equal(t, "the port", portOf(must(waiter())(t)), test.port)
		})
	}
}

func TestAWaiterSitsOutAnExpiryAndItsCooldown(t *testing.T) {
	m := serve(t)
	m.do("PUT", "/v1/ranges/default", `{"ports":"10","cooldown":"1s"}`)
	asked := time.Now()
	m.grant(lasting(second, ask("holder")))
	m.do("POST", "/v1/allocate", `{"node":"n1","id":"waiter","ports":[{}],"wait":"5m"}`)
	tookAtLeast(t, "the grant", asked, 2*second)
}

// The TTL is longer than a request that does not wait may take.
func TestAnExpiryWakesAWaiterBehindAFollower(t *testing.T) {
	const ttl = 6 * second
	leader, followers := serveThree(t, "--shards", "1").split(leadsShardZero)
	asked := time.Now()
	leader.grant(lasting(ttl, ask("holder", static(80))))
	followers[0].do("POST", "/v1/allocate", `{"node":"n1","id":"waiter","ports":[{"hostPort":80}],"wait":"5m"}`)
	tookAtLeast(t, "the grant", asked, ttl)
}

func TestAFreeOfItsIDEndsAWait(t *testing.T) {
	m := serve(t, "--range", "default=10")
	m.grant(ask("holder"))
	calledOff, other := m.enqueue(1, ask("called-off")), m.enqueue(2, ask("other"))
	equal(t, "the free", m.text("POST", "/v1/free", `{"node":"n1","id":"called-off"}`), `{"freed":false}`)
	refusal(t, errorOf(calledOff()), api.ErrConflict, "called-off")
	m.free("n1", "holder")
	must(other())(t)
}

func TestAWaiterIsNotGrantedInTheCommitThatCallsItOff(t *testing.T) {
	m := serve(t, "--range", "default=10")
	m.grant(ask("holder"))
	waiter := m.enqueue(1, ask("waiter"))
	m.do("POST", "/v1/batch", `{"ops":[{"free":{"node":"n1","id":"holder"}},{"free":{"node":"n1","id":"waiter"}}]}`)
	refusal(t, errorOf(waiter()), api.ErrConflict)
	equal(t, "the leases", m.leases(""), nil)
}

func TestTwoWaitsForOneIDGetOneLease(t *testing.T) {
	m := serve(t, "--range", "default=10")
	m.grant(ask("holder"))
	first, repeat := m.enqueue(1, ask("waiter")), m.enqueue(2, ask("waiter"))
	m.free("n1", "holder")
	equal(t, "the repeat", must(repeat())(t), must(first())(t))
}

func TestAClientThatHangsUpGetsNoLease(t *testing.T) {
	c := serveThree(t, "--shards", "1", "--range", "default=10")
	// One of them leads, and two forward.
	for _, m := range c {
		m.grant(ask("holder"))
		hangUp := m.abandonable("POST", "/v1/allocate", `{"node":"n1","id":"gone","ports":[{}],"wait":"5m"}`)
		c.awaitGauge(waiters, 1)
		hangUp()
		c.awaitGauge(waiters, 0)
		m.free("n1", "holder")
		equal(t, "the leases", m.leases(""), nil)
	}
}

func TestWaitersOutlastTheirLeader(t *testing.T) {
	c := serveThree(t, "--shards", "1", "--range", "default=10")
	leader, followers := c.split(leadsShardZero)
	leader.grant(ask("holder"))
	older, younger := c.enqueue(followers[0], 1, ask("older")), c.enqueue(followers[1], 2, ask("younger"))
	leader.Stop()
	c.awaitGauge(waiters, 2)

	followers[1].free("n1", "holder")
	must(older())(t)
	followers[0].free("n1", "older")
	must(younger())(t)
}

func TestSIGTERMSendsAWaiterAway(t *testing.T) {
	m := serve(t, "--range", "default=10")
	m.grant(ask("holder"))
	request := ask("waiter")
	request.Wait = api.MaxWait
	waiter := inBackground(func() (api.Lease, error) { return m.AllocateWith(request) })
	cluster{m}.awaitGauge(waiters, 1)
	m.Stop()
	refusal(t, errorOf(waiter()), api.ErrUnavailable)
}
