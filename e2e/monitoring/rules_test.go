package monitoring

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

var (
	alertName = regexp.MustCompile(`- alert: (\w+)`)
	// metricName leaves out recorded series, whose names have colons.
	metricName = regexp.MustCompile(`(?:^|[^:\w])(portd_\w+)`)
	heading    = regexp.MustCompile(`(?m)^### (\w+)$`)
)

func text(t *testing.T, path string) string { return string(must(os.ReadFile(path))(t)) }

// matchesIn returns, sorted and each once, what the first group of a pattern matches.
func matchesIn(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	portdtest.NoError(t, json.Unmarshal([]byte(text(t, deployed+"dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

// namedMetrics returns the metrics of portd that the rules or the dashboard name.
func namedMetrics(t *testing.T) []string {
	return matchesIn(metricName, text(t, deployed+"alerts.yml")+text(t, deployed+"dashboard.json"))
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", deployed+"alerts_test.yml", deployed+"alerts_days_test.yml")
}

func TestEachAlertAndMetricIsInTheManual(t *testing.T) {
	alerts := matchesIn(alertName, text(t, deployed+"alerts.yml"))
	portdtest.Equal(t, "the sections of alerts.md", matchesIn(heading, text(t, "../../docs/alerts.md")), alerts)
	documented := matchesIn(metricName, text(t, "../../docs/monitoring.md"))
	histogramSuffix := regexp.MustCompile(`_(bucket|sum|count)$`)
	for _, metric := range namedMetrics(t) {
		if !slices.Contains(documented, histogramSuffix.ReplaceAllString(metric, "")) {
			t.Errorf("monitoring.md lacks %s", metric)
		}
	}
}

func TestEachAlertHasATest(t *testing.T) {
	cases := text(t, deployed+"alerts_test.yml") + text(t, deployed+"alerts_days_test.yml")
	for _, alert := range matchesIn(alertName, text(t, deployed+"alerts.yml")) {
		if !strings.Contains(cases, `alertname="`+alert+`"`) && !strings.Contains(cases, "alertname: "+alert+"\n") {
			t.Errorf("no case of promtool names %s", alert)
		}
	}
}
