package monitoring

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const deployed = "../../deploy/monitoring/"

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.Command(portdtest.Program(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", deployed+"alerts_test.yml")
}

// startPrometheus runs the alert rules, and the scrape_configs that it is given.
func startPrometheus(t *testing.T, jobs string) *portdtest.Client {
	program, dir, addr := portdtest.Program(t, "prometheus"), t.TempDir(), portdtest.Loopback(portdtest.ReservePort(t))
	config := fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
%s
`, must(filepath.Abs(deployed+"alerts.yml"))(t), jobs)
	portdtest.NoError(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	portdtest.Command{Program: program, Dir: dir, Args: []string{"--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=" + addr}}.Start(t)
	return portdtest.NewClient(t, addr)
}

// hasData returns nil if a query gives at least one number.
func hasData(prometheus *portdtest.Client, query string) error {
	answer, err := portdtest.Call[struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}](prometheus, "GET", "/api/v1/query?query="+url.QueryEscape(query), "")
	for _, series := range answer.Data.Result {
		if string(series.Value[1]) != `"NaN"` {
			return nil
		}
	}
	return fmt.Errorf("%s has no data (%w)", query, err)
}

func TestPrometheusScrapesThreeMembers(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	prometheus := startPrometheus(t, fmt.Sprintf("- {job_name: portd, static_configs: [{targets: [%q, %q, %q]}]}", c[0].Addr, c[1].Addr, c[2].Addr))
	for path, body := range map[string]string{
		"sets/lobby":        `{"replicas":2,"template":{"ports":[{}]}}`,
		"autoscalers/lobby": `{"policy":{"type":"Buffer","buffer":{"bufferSize":2,"maxReplicas":2}}}`,
		"services/voice":    `{"ports":[{"port":80}]}`,
	} {
		portdtest.NoError(t, must(c[0].Send("PUT", "/v1/"+path, body))(t).Err())
	}
	must(c[1].Allocate("n1", "most", api.Port{Count: 950}))(t)
	// Rates need requests between two scrapes. These are refused.
	await := func(query string) {
		t.Helper()
		portdtest.Eventually(t, func() error {
			_, _ = c[0].Allocate("n1", "more", api.Port{Count: 950})
			_, _ = c[0].Batch(api.BatchOp{Allocate: &api.AllocateRequest{Node: "n1", ID: "more", Ports: []api.Port{{Count: 950}}}})
			return hasData(prometheus, query)
		})
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	portdtest.NoError(t, json.Unmarshal(must(os.ReadFile(deployed+"dashboard.json"))(t), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			await(strings.NewReplacer("$job", "portd", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	await("sum(up) == 3 and sum(portd_leases) == 3 and sum(portd_shard_leader) == 4")
	await(`ALERTS{alertname="PortdRangeNearlyFull", range="default"}`)
	await(`ALERTS{alertname="PortdRangeExhausted"}`)
	await(`ALERTS{alertname="PortdSetShortOfReadyServers", set="lobby"}`)
	for _, m := range c {
		promtool(t, must(m.Send("GET", "/metrics", ""))(t).Body, "check", "metrics")
	}

	c[1].Kill()
	c[2].Kill()
	for _, query := range []string{`count(ALERTS{alertname="PortdNoLeader"}) == 5`, `count(ALERTS{alertname="PortdMemberDown"}) == 2`} {
		portdtest.Eventually(t, func() error { return hasData(prometheus, query) })
	}
}
