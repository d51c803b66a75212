package monitoring

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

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

// serveTroubledCluster returns three members on which every metric has a series.
func serveTroubledCluster(t *testing.T) (c portdtest.Cluster, certificateFile string) {
	certificateFile = filepath.Join(t.TempDir(), "cluster.pem")
	portdtest.NoError(t, os.WriteFile(certificateFile, []byte(portdtest.Run(t, "keygen").Stdout), 0o600))
	c = portdtest.ServeCluster(t, 3, "--cluster-cert", certificateFile, "--verify-every", "3s", "--backup-dir", t.TempDir())
	m := c[0]
	put(t, m, "nodes/n1", `{"reserved":"20010-20019"}`)
	put(t, m, "autoscalers/lobby", `{"policy":{"type":"Buffer","buffer":{"bufferSize":2,"maxReplicas":2}}}`)
	put(t, m, "services/voice", `{"ports":[{"port":80}]}`)
	put(t, m, "teams/ci", `{"ranges":["default"],"names":["ci-*"],"maxPorts":1}`)
	put(t, m, "placements/ci-1", `{"ports":[{}]}`)

	// No agent runs, so these rollouts stall.
	for set, strategy := range map[string]string{"lobby": `{"progressDeadline":"1s"}`, "arena": `{"progressDeadline":"1s","autoRollback":true}`} {
		for _, build := range []string{"1", "2"} {
			put(t, m, "sets/"+set, `{"replicas":2,"strategy":`+strategy+`,"template":{"build":"`+build+`","ports":[{}]}}`)
		}
	}

	// Half of this range is reserved and the rest cools, so it has no port held and none to give.
	put(t, m, "ranges/voice", `{"ports":"20000-20019","cooldown":"1h"}`)
	write(t, func() error { return portdtest.ErrorOf(m.Allocate("n1", "all", api.Port{Range: "voice", Count: 10})) })
	write(t, func() error { return portdtest.ErrorOf(m.Free("n1", "all")) })
	return c, certificateFile
}

func TestPrometheusScrapesThreeMembers(t *testing.T) {
	t.Parallel()
	c, certificateFile := serveTroubledCluster(t)
	prometheus := startPrometheus(t, fmt.Sprintf("- {job_name: portd, static_configs: [{targets: [%q, %q, %q]}]}", c[0].Addr, c[1].Addr, c[2].Addr))
	portdtest.NoError(t, os.WriteFile(certificateFile, []byte("spoilt"), 0o600))
	c[1].Signal(syscall.SIGHUP)

	// Rates need requests between two scrapes. These are refused.
	await := func(query string) {
		t.Helper()
		portdtest.Eventually(t, func() error {
			_, _ = c[0].Allocate("n1", "more", api.Port{Range: "voice"})
			_, _ = c[0].Batch(api.BatchOp{Allocate: &api.AllocateRequest{Node: "n1", ID: "more", Ports: []api.Port{{Range: "voice"}}}})
			// An expiry at a change of leader may be counted by neither, so there are many.
			_, _ = c[0].AllocateWith(api.AllocateRequest{Node: "n1", ID: rand.Text(), Ports: []api.Port{}, TTL: api.Duration(time.Second)})
			return hasData(prometheus, query)
		})
	}
	for _, query := range dashboardQueries(t) {
		await(strings.NewReplacer("$job", "portd", "$__rate_interval", "1m").Replace(query))
	}
	for _, metric := range namedMetrics(t) {
		await(metric)
	}
	for _, query := range []string{
		`sum(up) == 3 and sum(portd_shard_leader) == 4 and sum(portd_reload_ok) == 2`,
		`portd_commit_duration_seconds_bucket{le="0.1"}`,
		`portd_leases_ended_total{reason="expired"} >= 1`,
		`portd_certificate_expiry_timestamp_seconds{flag="cluster-cert"} == 253402300799`, // the end of the year 9999
		`max(portd_range_fullest_node_ratio{range="voice"}) == 1 and sum(portd_ports_used{range="voice"}) == 0`,
		`ALERTS{alertname="PortdRangeNearlyFull", range="voice"}`,
		`ALERTS{alertname="PortdRangeExhausted"}`,
		`ALERTS{alertname="PortdReloadFailed"}`,
		`ALERTS{alertname="PortdSetShortOfReadyServers", set="lobby"}`,
		`ALERTS{alertname="PortdRolloutStalled", set="lobby"}`,
		`ALERTS{alertname="PortdTeamNearQuota", team="ci"}`,
		`absent(ALERTS{alertname=~"PortdMember.*|PortdReplicas.*|PortdVer.*|PortdCertificate.*|PortdBackup.*|PortdHistory.*|PortdNodesNeedSync"})`,
	} {
		await(query)
	}
	for _, m := range c {
		promtool(t, must(m.Send("GET", "/metrics", ""))(t).Body, "check", "metrics")
	}

	for i, query := range []string{
		`ALERTS{alertname="PortdMemberDown"} and on () count(ALERTS{alertname="PortdReplicasShort"}) == 4`,
		`ALERTS{alertname="PortdMemberCutOff"} and on () count(ALERTS{alertname="PortdNoLeader"}) == 5`,
		`ALERTS{alertname="PortdDown"}`,
	} {
		c[i].Kill()
		portdtest.Eventually(t, func() error { return hasData(prometheus, query) })
	}
}
