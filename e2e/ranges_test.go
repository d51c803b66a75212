package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// rangesOf spells the ranges that a query lists as "NAME=PORTS".
func rangesOf(t *testing.T, client *portdtest.Client, query string) (ranges []string) {
	t.Helper()
	for _, r := range must(client.RangePage(query))(t).Items {
		ranges = append(ranges, r.Name+"="+r.Ports)
	}
	return ranges
}

const builtInDefault, builtInServices = "default=7000-8000", "services=30000-32767"

func TestRangeLifecycle(t *testing.T) {
	m := serve(t)
	const path = "/v1/ranges/Voice"
	patch := func(body string) (api.Range, error) { return portdtest.Call[api.Range](m.Client, "PATCH", path, body) }
	refused(t, errorOf(m.Range("voice")), api.Error{Code: api.ErrNotFound, Message: "voice"})
	refused(t, errorOf(patch(`{"ports":"1"}`)), api.Error{Code: api.ErrNotFound, Message: "voice"})

	created := must(portdtest.Call[api.Range](m.Client, "PUT", path, `{"ports":"300-400, 22, 100 - 299,350"}`))(t)
	equal(t, "the new range", created, api.Range{Name: "voice", Ports: "22,100-400", Version: created.Version})
	equal(t, "what GET returns", must(m.Range("voice"))(t), created)
	equal(t, "an empty patch", must(patch(`{}`))(t), created)
	saved := strings.TrimSpace(must(m.Send("GET", path, ""))(t).Body)
	answers(t, m, "PUT", path, saved, saved)

	patched := must(patch(`{"ports":"6,5"}`))(t)
	equal(t, "patched ports", patched.Ports, "5-6")
	if patched.Version == created.Version {
		t.Errorf("the version is still %s after a change", patched.Version)
	}
	equal(t, "ports put back with an old version", must(portdtest.Call[api.Range](m.Client, "PUT", path, saved))(t).Ports, created.Ports)

	answers(t, m, "DELETE", path, "", `{"deleted":true}`)
	answers(t, m, "DELETE", path, "", `{"deleted":false}`)
	equal(t, "ranges", rangesOf(t, m.Client, ""), []string{builtInDefault, builtInServices})
}

func TestRangeListIsOrderedAndPaged(t *testing.T) {
	m := serve(t)
	before := must(m.RangePage(""))(t)
	must(m.PutRange("z", "1"))(t)
	must(m.PutRange("a", "2"))(t)

	first := must(m.RangePage("limit=3"))(t)
	equal(t, "the first page", rangesOf(t, m.Client, "limit=3"), []string{"a=2", builtInDefault, builtInServices})
	equal(t, "the second page", rangesOf(t, m.Client, "cursor="+first.Next), []string{"z=1"})
	if first.Version == before.Version {
		t.Errorf("the version is still %s after a change", first.Version)
	}
}

func TestEveryShardUsesAnAnsweredChange(t *testing.T) {
	m := serve(t)
	// Each writer's change races the others' on its way to the shards.
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for step := range 10 {
				if err := moveRange(m.Client, fmt.Sprint("r", writer), 1000*(writer+1)+step); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
}

// moveRange makes a range of one port, and at once picks it on every shard.
func moveRange(client *portdtest.Client, name string, port int) error {
	if _, err := client.PutRange(name, fmt.Sprint(port)); err != nil {
		return err
	}
	for shard := range defaultShards {
		lease, err := client.Allocate(nodeOn(shard), fmt.Sprint(port), api.Port{Range: name})
		if err != nil {
			return fmt.Errorf("shard %d after %s became %d: %w", shard, name, port, err)
		}
		if got := lease.Ports[0].HostPort; got != port {
			return fmt.Errorf("shard %d picked %d after %s became %d", shard, got, name, port)
		}
	}
	return nil
}

func TestHeldPortsOutliveTheirRange(t *testing.T) {
	m := serve(t, "--range", "voice=10-12", "--range", "overlap=10-13")
	voice, two := api.Port{Range: "voice"}, api.Port{Range: "voice", Count: 2}
	lease := must(m.Allocate("n1", "a", two))(t)

	must(m.PutRange("voice", "11"))(t)
	equal(t, "held after shrinking", heldPorts(t, m), []int{10, 11})
	refused(t, errorOf(m.Allocate("n1", "b", voice)), exhausted("ports[0].range", api.ReasonFull))

	must(m.DeleteRange("voice"))(t)
	for shard := range defaultShards {
		refused(t, errorOf(m.Allocate(nodeOn(shard), "b", voice)), invalid("ports[0].range"))
	}
	equal(t, "a repeat of the request", must(m.Allocate("n1", "a", two))(t), lease)
	refused(t, errorOf(m.Allocate("n1", "b", api.Port{HostPort: 10})), heldBy("a"))
	equal(t, "a pick from an overlapping range", hostPorts(t, m, "n1", "b", api.Port{Range: "overlap"}), []int{12})

	must(m.Free("n1", "a"))(t)
	equal(t, "held after the free", heldPorts(t, m), []int{12})
}
