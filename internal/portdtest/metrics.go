package portdtest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// Metrics maps each series, spelled as in `portd_leases{shard="0"}`, to its value.
type Metrics map[string]float64

// Metrics scrapes the member.
func (c *Client) Metrics() (Metrics, error) {
	response, err := c.Send(http.MethodGet, "/metrics", "")
	if err != nil {
		return nil, err
	}
	if err := response.Err(); err != nil {
		return nil, err
	}
	metrics := Metrics{}
	for line := range strings.Lines(response.Body) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		valueAt := strings.LastIndexByte(line, ' ') + 1
		value, err := strconv.ParseFloat(strings.TrimSpace(line[valueAt:]), 64)
		if err != nil {
			return nil, fmt.Errorf("the sample %q: %w", line, err)
		}
		metrics[strings.TrimSpace(line[:valueAt])] = value
	}
	return metrics, nil
}

// Sum adds up all series of a metric.
func (m Metrics) Sum(name string) (sum float64) {
	for series, value := range m {
		if series == name || strings.HasPrefix(series, name+"{") {
			sum += value
		}
	}
	return sum
}
