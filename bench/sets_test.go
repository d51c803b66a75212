package bench

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const serversPerNode = 20

// fleet is a process of its own, with nodes that have just room for one set.
type fleet struct {
	caller
	servers int
}

func newFleet(b *testing.B, flags ...string) fleet {
	f := fleet{newCaller(portdtest.Serve(b, flags...).Addr), scaled(10000)}
	f.each(b, f.servers/serversPerNode, "PUT", func(node int) (string, string) {
		return fmt.Sprint("/v1/nodes/n", node), fmt.Sprintf(`{"address":"10.0.0.1","capacity":%d}`, serversPerNode)
	})
	return f
}

// each sends n requests from 256 connections, and returns the time that they took.
func (f fleet) each(b *testing.B, n int, method string, request func(i int) (path, body string)) time.Duration {
	began := time.Now()
	together(b, 256, n, func(i int) error {
		path, body := request(i)
		_, err := f.call(method, path, body)
		return err
	})
	return time.Since(began)
}

// grow creates the set, and waits until all its servers have a node. No agent
// reports them, so it raises maxInFlight.
func (f fleet) grow(b *testing.B, scheduling api.Scheduling) {
	f.must(b, "PUT", "/v1/sets/lobby", fmt.Sprintf(
		`{"replicas":%d,"scheduling":%q,"stopGrace":"0s","limits":{"maxInFlight":%[1]d},"template":{"ports":[{"name":"game","protocol":"UDP"}]}}`, f.servers, scheduling))
	f.await(b, "/v1/sets/lobby", fmt.Sprintf(`"status":{"replicas":%d,`, f.servers))
	f.await(b, "/v1/sets/lobby/servers?state=Pending&limit=1", `"items":[]`)
}

// makeReady reports every server that is in the given state.
func (f fleet) makeReady(b *testing.B, state api.ServerState) {
	for more := true; more; {
		var page api.List[api.Server]
		portdtest.NoError(b, json.Unmarshal([]byte(f.must(b, "GET", "/v1/sets/lobby/servers?limit=5000&state="+string(state), "")), &page))
		f.each(b, len(page.Items), "POST", func(i int) (string, string) {
			return "/v1/sets/lobby/servers/" + page.Items[i].Name, fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, page.Items[i].Version)
		})
		more = page.Next != ""
	}
}

// An op claims each of 10,000 servers on 500 nodes, with an id as the Go client makes one up.
// As many allocates take turns with it, from the same connections and on the same nodes.
func BenchmarkClaims(b *testing.B) {
	for _, scheduling := range []api.Scheduling{api.Packed, api.Distributed} {
		b.Run(string(scheduling), func(b *testing.B) {
			f := newFleet(b)
			f.grow(b, scheduling)
			f.makeReady(b, api.ServerStarting)
			leases := func(path, rest string) time.Duration {
				return f.each(b, f.servers, "POST", func(i int) (string, string) {
					return path, fmt.Sprintf(`{"node":"n%d","id":"match-%014d"%s}`, i%(f.servers/serversPerNode), i, rest)
				})
			}

			var claiming, allocating time.Duration
			for b.Loop() {
				claiming += f.each(b, f.servers, "POST", func(int) (string, string) {
					return "/v1/claim", `{"sets":["lobby"],"id":"` + api.AutoClaimPrefix + rand.Text() + `"}`
				})
				b.StopTimer()
				allocating += leases("/v1/allocate", `,"ports":[{"name":"game","protocol":"UDP","containerPort":7777}]`)
				leases("/v1/free", "")
				f.makeReady(b, api.ServerAllocated)
				b.StartTimer()
			}
			ops := float64(b.N * f.servers)
			b.ReportMetric(ops/claiming.Seconds(), "claims/s")
			b.ReportMetric(ops/allocating.Seconds(), "allocates/s")
			b.ReportMetric(allocating.Seconds()/claiming.Seconds(), "claims/allocate")
		})
	}
}
