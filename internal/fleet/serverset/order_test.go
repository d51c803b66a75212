package serverset

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestScaleDownOrder(t *testing.T) {
	const rooms, guests = `{"type":"Counter","key":"rooms"}`, `{"type":"List","key":"guests","order":"Descending"}`
	loads := nodeLoads{"a": 9, "b": 2, "c": 2}
	for fields, want := range map[string]string{
		`"scheduling":"Packed"`:                                                  "s07 s05 s01 s02 s03 s04 s06 s00",
		`"scheduling":"Packed","priorities":[` + rooms + `]`:                     "s07 s05 s01 s03 s04 s06 s02 s00",
		`"scheduling":"Packed","priorities":[` + rooms + `,` + guests + `]`:      "s07 s05 s01 s04 s03 s06 s02 s00",
		`"scheduling":"Distributed"`:                                             "s07 s01 s05 s06 s00 s02 s03 s04",
		`"scheduling":"Distributed","priorities":[` + rooms + `]`:                "s07 s01 s05 s00 s03 s04 s06 s02",
		`"scheduling":"Distributed","priorities":[` + guests + `,` + rooms + `]`: "s07 s01 s05 s04 s03 s00 s06 s02",
	} {
		r := newRig(t, fields)
		r.add("a", api.ServerReady, withCounter("rooms", 10, 10))
		r.add("c", api.ServerStarting, withCounter("rooms", 0, 10))
		r.add("b", api.ServerReady)
		r.add("b", api.ServerReady, withCounter("rooms", 9, 10), withList("guests", 3, 5))
		r.add("b", api.ServerReady, withCounter("rooms", 1, 2), withList("guests", 0, 3))
		r.add("b", api.ServerStarting)
		r.add("b", api.ServerReady, withCounter("rooms", 0, 5), func(s *server) { s.CreatedAt = epoch.AddDate(-1, 0, 0) })
		r.add("", api.ServerPending)

		r.set.hosts.setLoads(loads)
		var servers []*server
		for range r.added {
			servers = append(servers, r.shutDown(r.set, *r.set.hosts.first(scaleDownList)))
		}
		portdtest.Equal(t, fields, strings.Join(namesOf(servers), " "), want)
	}
}

func TestClaimOrder(t *testing.T) {
	for fields, want := range map[string]string{
		`"scheduling":"Packed"`: "s01 s04 s05 s06 s02 s03",
		`"scheduling":"Packed","priorities":[{"type":"Counter","key":"rooms"}]`: "s01 s06 s05 s04 s03 s02",
		`"scheduling":"Distributed"`: "s04 s02 s05 s03 s01 s06",
	} {
		r := newRig(t, fields)
		r.add("c", api.ServerAllocated)
		for i, node := range []string{"c", "a", "a", "b", "b", "b"} {
			r.add(node, api.ServerReady, withCounter("rooms", int64(i), 10))
		}
		var got []string
		for name := r.claimed(""); name != ""; name = r.claimed("") {
			got = append(got, name)
		}
		portdtest.Equal(t, fields, strings.Join(got, " "), want)
	}
}

// naiveChoice looks at every server, and shares no ordering with the controller.
func naiveChoice(set *setState, selector *api.Selector) (name string) {
	onNode := func(node string, state api.ServerState) (count int64) {
		for _, s := range set.servers {
			if s.Node == node && s.State == state && !s.Stranded {
				count++
			}
		}
		return count
	}
	keyOf := func(s *server) []int64 {
		var key []int64
		for _, priority := range set.Priorities {
			switch counter, present := s.Counters[priority.Key]; {
			case !present:
				key = append(key, 1, 0)
			case priority.Order == api.Ascending:
				key = append(key, 0, counter.Capacity-counter.Count)
			default:
				key = append(key, 0, counter.Count-counter.Capacity)
			}
		}
		allocated, ready := onNode(s.Node, api.ServerAllocated), onNode(s.Node, api.ServerReady)
		if set.Scheduling == api.Packed {
			return append([]int64{-allocated, -ready}, key...)
		}
		return append(key, allocated, -ready)
	}
	matches := slices.DeleteFunc(slices.Collect(maps.Values(set.servers)), func(s *server) bool { return s.Stranded || !selector.Matches(&s.Server) })
	if len(matches) == 0 {
		return ""
	}
	return slices.MinFunc(matches, func(a, b *server) int {
		return cmp.Or(slices.Compare(keyOf(a), keyOf(b)), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	}).Name
}

// The indexes are kept up change by change, so this also compares them with ones made afresh from the log.
func TestChoiceAgreesWithALookAtEveryServer(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
			settings := func() string {
				return fmt.Sprintf(`"scheduling":%q,"priorities":[%s]`, oneOf("Packed", "Distributed"),
					oneOf(``, `{"type":"Counter","key":"x"}`, `{"type":"Counter","key":"y","order":"Descending"},{"type":"Counter","key":"x"}`))
			}
			r, met := newRig(t, settings()), 0
			for range 300 {
				name := fmt.Sprintf("s%02d", random.IntN(r.added+1))
				switch s, dice := r.set.servers[name], random.IntN(40); {
				case dice == 0:
					portdtest.Must(r.put(putRequest{Set: *parse[api.Set](t, `{"name":"lobby",`+settings()+`}`)}))(t)
				case dice == 1:
					status, count := r.set.answer().Status, r.set.count
					r.failOver()
					portdtest.Equal(t, "the status after a failover", r.set.answer().Status, status)
					portdtest.Equal(t, "the roles after a failover", r.set.count, count)
				case s == nil:
					r.add(oneOf("a", "b", "c", "d", "e"), api.ServerReady, withCounter(oneOf("x", "y"), random.Int64N(4), 3))
				case dice < 4:
					r.drop(s.Lease)
				case dice < 6:
					r.setNode(s.Node, random.IntN(3) > 0)
				case s.State.Serving():
					r.report(name, fmt.Sprintf(`{"ifVersion":%q,"state":%q,"labels":{"mode":%q},"counters":{%q:{"capacity":3,"count":%d}}}`,
						s.Version, oneOf("Ready", "Ready", "Ready", "Allocated", "Allocated", "Reserved", "Unhealthy"), oneOf("duel", "team"), oneOf("x", "y"), random.IntN(4)))
				}

				selectors := fmt.Sprintf(`"selectors":[{"gameServerState":%q,"matchLabels":{%s},"counters":{%s}}]`,
					oneOf("Ready", "Allocated"), oneOf(``, `"mode":"duel"`), oneOf(``, `"x":{"minAvailable":2}`, `"y":{"minCount":1,"maxCount":2}`))
				selector := &parse[api.ClaimRequest](t, `{"sets":["lobby"],`+selectors+`}`).Selectors[0]
				var got string
				if s := r.set.hosts.choose(selector.GameServerState, func(s *server) bool { return selector.Matches(&s.Server) }); s != nil {
					got = s.Name
					met++
				}
				if want := naiveChoice(r.set, selector); got != want {
					t.Fatalf("%s chose %q, want %q", selectors, got, want)
				}
			}
			if met < 50 {
				t.Errorf("only %d selectors matched", met)
			}
		})
	}
}
