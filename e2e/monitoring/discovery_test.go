package monitoring

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

const discoveryPath = "/v1/discovery/prometheus"

// write repeats a request that gets 503 or 504, as a busy machine may depose a leader at any moment.
func write(t *testing.T, request func() error) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		err := request()
		if !portdtest.Unanswered(err) {
			portdtest.NoError(t, err)
		}
		return err
	})
}

func put(t *testing.T, m *portdtest.Member, path, body string) {
	t.Helper()
	write(t, func() error { return must(m.Send("PUT", "/v1/"+path, body))(t).Err() })
}

func TestDiscoveryListsNamedPorts(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	put(t, m, "nodes/n1", `{"address":"10.0.0.1","sets":{}}`)
	put(t, m, "nodes/n2", `{"address":"2001:db8::2","sets":{}}`)
	put(t, m, "nodes/n3", `{"address":"games.example"}`)
	put(t, m, "nodes/no-address", `{"sets":{}}`)
	for _, lease := range []string{
		`"node":"n1","id":"a","ports":[{"name":"m","hostPort":81}],"labels":{"app.kubernetes.io/Näme":"x \"y\"","a-b":"1","a_b":"2"}`,
		`"node":"n1","id":"both","ports":[{"name":"m-tcp","hostPort":82},{"name":"m","hostPort":83,"count":2}]`,
		`"node":"n1","id":"holds-nothing","ports":[{"name":"m","portPolicy":"None","containerPort":1}]`,
		`"node":"n1","id":"other-name","ports":[{"name":"m2"},{"name":"m-udp"},{}]`,
		`"node":"n2","id":"a","ports":[{"name":"m","protocol":"TCPUDP","hostPort":85}],"labels":{"a_b":"3"}`,
		`"node":"no-address","id":"a","ports":[{"name":"m"}]`,
		`"node":"unregistered","id":"a","ports":[{"name":"m"}]`,
	} {
		portdtest.NoError(t, must(m.Send("POST", "/v1/allocate", "{"+lease+"}"))(t).Err())
	}
	put(t, m, "sets/lobby", `{"replicas":1,"template":{"ports":[{"name":"m","hostPort":86}]}}`)
	put(t, m, "sets/lobby2", `{"replicas":1,"template":{"ports":[{"name":"m","hostPort":87}]}}`)

	c := must(client.New(client.Config{Addrs: []string{m.Addr}}))(t)
	var all []api.TargetGroup
	portdtest.Eventually(t, func() error {
		if all = must(c.PrometheusTargets(t.Context(), api.DiscoveryFilter{Port: "m"}))(t); len(all) != 5 {
			return fmt.Errorf("the targets are %v", all)
		}
		return nil
	})
	portdtest.Equal(t, "a lease's labels", all[0].Labels, map[string]string{
		"__meta_portd_node": "n1", "__meta_portd_id": "a", "__meta_portd_label_app_kubernetes_io_N_me": `x "y"`, "__meta_portd_label_a_b": "2",
	})
	portdtest.Equal(t, "a server's set", all[3].Labels["__meta_portd_set"], "lobby")

	for want, filter := range map[string]api.DiscoveryFilter{
		"10.0.0.1:81 10.0.0.1:83 [2001:db8::2]:85 games.example:86 games.example:87": {Port: "m"},
		"10.0.0.1:82 [2001:db8::2]:85": {Port: "m-tcp"},
		"10.0.0.1:81 10.0.0.1:83":      {Port: "m", Node: "N1"},
		"10.0.0.1:81 [2001:db8::2]:85": {Port: "m", ID: "a"},
		"[2001:db8::2]:85":             {Port: "m", Labels: api.Labels{"a_b": "3"}},
		"games.example:86":             {Port: "m", Set: "Lobby"},
		"":                             {Port: "m", Set: "lobby", ID: "a"},
	} {
		var got []string
		for _, group := range must(c.PrometheusTargets(t.Context(), filter, client.Stale()))(t) {
			got = append(got, group.Targets...)
		}
		portdtest.Equal(t, fmt.Sprintf("the targets of %+v", filter), strings.Join(got, " "), want)
	}
	portdtest.Equal(t, "no target", must(m.Send("GET", discoveryPath+"?port=m&node=nowhere", ""))(t).Body, "[]\n")

	for query, field := range map[string]string{
		"": "port", "port=": "port", "port=%ff": "port", "port=m&port=n": "port", "port=m&set=": "set", "port=m&set=a/b": "set",
		"port=m&node=": "node", "port=m&id=": "id", "port=m&label=a": "label", "port=m&limit=1": "limit",
	} {
		answer := must(m.Send("GET", discoveryPath+"?"+query, ""))(t)
		portdtest.Fails(t, answer.Err(), api.ErrInvalid)
		portdtest.Contains(t, answer.Body, `"field":"`+field+`"`)
	}
}

// These leases are more than a page of a list, and more bytes than a shard sends at once.
func TestDiscoveryIsWhole(t *testing.T) {
	t.Parallel()
	const nodes, leasesEach = 3, 400
	m := portdtest.Serve(t, "--shards", "1")
	var want []string
	for n := range nodes {
		node := "n" + strconv.Itoa(n)
		put(t, m, "nodes/"+node, `{"address":"`+node+`"}`)
		var ops []api.BatchOp
		for port := 1000; port < 1000+leasesEach; port++ {
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{
				Node: node, ID: strconv.Itoa(port), Ports: []api.Port{{Name: "m", HostPort: port}}, Labels: api.Labels{"a": strings.Repeat("x", 4000)},
			}})
			want = append(want, node+":"+strconv.Itoa(port))
		}
		write(t, func() error {
			results, err := m.Batch(ops...)
			for _, result := range results {
				if result.Error != nil {
					return result.Error
				}
			}
			return err
		})
	}
	var got []string
	for _, group := range must(portdtest.Call[[]api.TargetGroup](m.Client, "GET", discoveryPath+"?port=m", ""))(t) {
		got = append(got, group.Targets...)
	}
	portdtest.Equal(t, "the targets", got, want)
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// Prometheus runs the job of the manual.
func TestPrometheusFollowsWhatRunStarts(t *testing.T) {
	t.Parallel()
	python, dir := portdtest.Program(t, "python3"), t.TempDir()
	m := portdtest.Serve(t, "--range", "default="+strconv.Itoa(portdtest.ReservePort(t)))
	put(t, m, "nodes/n1", `{"address":"127.0.0.1"}`)
	job := yamlBlock.FindStringSubmatch(text(t, "../../docs/discovery.md"))[1]
	prometheus := startPrometheus(t, strings.NewReplacer("localhost:4770", m.Addr, "15s", "1s").Replace(job))

	portdtest.NoError(t, os.WriteFile(filepath.Join(dir, "metrics"), []byte("players 7\n"), 0o600))
	run := portdtest.Command{Dir: dir, Args: []string{
		"run", "--addr", m.Addr, "--node", "n1", "--id", "match-1", "--port", "metrics", "--", python, "-m", "http.server", "--bind", "127.0.0.1", "{metrics}",
	}}.Start(t)
	t.Cleanup(func() {
		run.Signal(syscall.SIGTERM) // which it passes on, unlike the kill that ends a test's processes
		run.Wait()
	})
	portdtest.Eventually(t, func() error { return hasData(prometheus, `players{node="n1", lease="match-1"} == 7`) })

	run.Signal(syscall.SIGTERM)
	run.Wait()
	// A target that is still listed would stay, with up at 0.
	portdtest.Eventually(t, func() error { return hasData(prometheus, `absent(up) and absent(players)`) })
}
