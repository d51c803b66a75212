package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// answersFile holds the [fleet] that the release showed, before any server was reported Unhealthy.
const answersFile = "answers.json"

// fleet is all that a member lists.
type fleet struct {
	Nodes       []api.Node       `json:"nodes"`
	Leases      []api.Lease      `json:"leases"`
	Placements  []api.Placement  `json:"placements"`
	Sets        []api.Set        `json:"sets"`
	Servers     []api.Server     `json:"servers"`
	Autoscalers []api.Autoscaler `json:"autoscalers"`
	Services    []api.Service    `json:"services"`
}

func readFleet(t *testing.T, m *portdtest.Member) fleet {
	t.Helper()
	f := fleet{
		Nodes:       list[api.Node](t, m, "/v1/nodes?"),
		Leases:      list[api.Lease](t, m, "/v1/leases?"),
		Placements:  list[api.Placement](t, m, "/v1/placements?"),
		Sets:        list[api.Set](t, m, "/v1/sets?"),
		Autoscalers: list[api.Autoscaler](t, m, "/v1/autoscalers?"),
		Services:    list[api.Service](t, m, "/v1/services?"),
	}
	for _, set := range f.Sets {
		f.Servers = append(f.Servers, list[api.Server](t, m, "/v1/sets/"+set.Name+"/servers?")...)
	}
	return f
}

// list reads every page. The path must have begun its query.
func list[T any](t *testing.T, m *portdtest.Member, path string) []T {
	t.Helper()
	page := call[api.List[T]](t, m, "GET", path+"&limit=1000", "")
	items := page.Items
	for page.Next != "" {
		page = call[api.List[T]](t, m, "GET", path+"&limit=1000&cursor="+page.Next, "")
		items = append(items, page.Items...)
	}
	return items
}

func awaitServers(t *testing.T, m *portdtest.Member, set string, state api.ServerState, count int) (servers []api.Server) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		servers = list[api.Server](t, m, "/v1/sets/"+set+"/servers?state="+string(state))
		if len(servers) != count {
			return fmt.Errorf("%s has %d servers that are %s, want %d", set, len(servers), state, count)
		}
		return nil
	})
	return servers
}

func pathOf(s api.Server) string { return "/v1/sets/" + s.Set + "/servers/" + s.Name }

func report(t *testing.T, m *portdtest.Member, s api.Server, change string) {
	t.Helper()
	call[api.Server](t, m, "POST", pathOf(s), change)
}

const (
	lobbyClaim = `{"sets":["lobby"],"id":"match","labels":{"mode":"duel"},"counters":{"rooms":{"action":"Increment"}},"lists":{"players":{"addValues":["p1"]}}}`
	// An Unhealthy server is stopped at once. With this many, and one stop a pass, some are left when the member is killed.
	unhealthyServers = 200
)

func putFleet(t *testing.T, m *portdtest.Member, dir string) {
	putSet := func(name string, replicas int, zone, more string) [3]string {
		return [3]string{"PUT", "/v1/sets/" + name, fmt.Sprintf(
			`{"replicas":%d,"nodeSelector":{"zone":%q},"startTimeout":"1h","stopGrace":"1h",%s}`, replicas, zone, more)}
	}
	const onePort = `"template":{"ports":[{}]}`
	send(t, m, [][3]string{
		{"PUT", "/v1/ranges/narrow", `{"ports":"9000"}`},
		{"PUT", "/v1/nodes/eu", `{"address":"10.0.0.1","labels":{"zone":"eu"}}`},
		{"PUT", "/v1/nodes/old", `{"address":"10.0.0.2","labels":{"zone":"old"}}`},
		{"PUT", "/v1/nodes/lab", `{"address":"10.0.0.3","labels":{"zone":"lab"}}`},
		{"PUT", "/v1/placements/bound", `{"ports":[{"protocol":"UDP"}],"nodeSelector":{"zone":"eu"},"labels":{"a":"b"}}`},
		{"PUT", "/v1/placements/bound-ttl", `{"ports":[{}],"nodeSelector":{"zone":"eu"},"ttl":"1h"}`},
		{"PUT", "/v1/placements/pending", `{"ports":[{}],"nodeSelector":{"zone":"ap"},"overflow":true}`},
		{"PUT", "/v1/placements/pending-ttl", `{"ports":[{"count":2}],"nodeSelector":{"zone":"ap"},"overflow":true,"ttl":"1h"}`},
		{"PUT", "/v1/services/door", `{"type":"LoadBalancer","ports":[{"port":443}],"externalTrafficPolicy":"Local"}`},
		{"PUT", "/v1/services/leaving", `{"type":"LoadBalancer","ports":[{"port":80,"nodePort":30080}]}`},
		{"PUT", "/v1/services/games", `{"type":"LoadBalancer","set":"lobby","ports":[{"port":7777,"protocol":"UDP"}]}`},
		putSet("lobby", 4, "eu", `"template":{"ports":[{"name":"game","protocol":"UDP"}],"counters":{"rooms":{"capacity":4}},"lists":{"players":{}}}`),
		putSet("abroad", 2, "us", onePort),
		putSet("wide", 1, "eu", `"template":{"ports":[{"range":"narrow","count":2}]}`),
		putSet("closing", 1, "old", onePort),
		putSet("scaled", 0, "eu", onePort),
		putSet("failing", 1, "lab", onePort),
		putSet("sick", unhealthyServers, "lab", onePort+`,"limits":{"maxDelete":1}`),
		{"PUT", "/v1/autoscalers/scaled", `{"sync":{"fixedInterval":{"seconds":1}},"policy":{"type":"Schedule","schedule":{` +
			`"activePeriod":{"startCron":"0 * * * *","duration":"2h","timezone":"Europe/Berlin"},` +
			`"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":5}}}}}`},
	}...)
	for _, name := range []string{"door", "leaving"} {
		uid := call[api.Service](t, m, "GET", "/v1/services/"+name, "").UID
		call[struct{}](t, m, "POST", "/v1/services/"+name+"/report", `{"uid":"`+uid+`","finalizer":true,"ingress":[{"ip":"192.0.2.1"}]}`)
	}
	report(t, m, awaitServers(t, m, "scaled", api.ServerStarting, 1)[0], `{"state":"Ready"}`)
	report(t, m, awaitServers(t, m, "closing", api.ServerStarting, 1)[0], `{"state":"Allocated"}`)
	sick := awaitServers(t, m, "sick", api.ServerStarting, unhealthyServers)

	// What came before is then in the bolt files, and what follows in the journals.
	m.Stop()
	m.Restart()
	lobby := awaitServers(t, m, "lobby", api.ServerStarting, 4)
	report(t, m, lobby[0], `{"state":"Ready"}`)
	send(t, m, [][3]string{
		{"POST", "/v1/claim", lobbyClaim},
		{"DELETE", "/v1/services/leaving", ""},
		{"DELETE", "/v1/sets/closing", ""},
		{"PATCH", "/v1/nodes/old", `{"draining":true}`},
	}...)
	report(t, m, lobby[1], `{"state":"Ready"}`)
	report(t, m, lobby[2], `{"state":"Reserved","reserveFor":"1h"}`)
	report(t, m, lobby[3], `{"state":"Shutdown"}`)
	report(t, m, awaitServers(t, m, "failing", api.ServerStarting, 1)[0], `{"state":"Error"}`)
	awaitServers(t, m, "lobby", api.ServerStarting, 1)
	portdtest.Eventually(t, func() error {
		for _, s := range awaitServers(t, m, "abroad", api.ServerPending, 2) {
			if len(s.Ports) == 0 {
				return fmt.Errorf("%s is on no virtual node", s.Name)
			}
		}
		return nil
	})
	portdtest.NoError(t, os.WriteFile(filepath.Join(dir, answersFile), must(json.Marshal(readFleet(t, m)))(t), 0o600))

	var reports errgroup.Group
	for _, s := range sick {
		reports.Go(func() error {
			return portdtest.ErrorOf(portdtest.Call[api.Server](m.Client, "POST", pathOf(s), `{"state":"Unhealthy"}`))
		})
	}
	portdtest.NoError(t, reports.Wait())
}
