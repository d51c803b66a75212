package main

import (
	_ "embed"
	"html/template"
	"os"
	"strings"
)

//go:embed chart.svg.tmpl
var chartSource string

const (
	barWidth  = 230
	rowHeight = 26
)

type chartRow struct {
	Y     int
	Title string
	Ours  bool
	// The lengths of the bars, and their labels.
	Rate, Median, P99       float64
	RateLabel, LatencyLabel string
}

// writeChart draws each system's throughput and latency at C = 256.
func (r *report) writeChart(path string) error {
	var rows []chartRow
	var topRate, topLatency float64
	for _, sys := range allSystems {
		if rates := throughput(sys, c256)(r.results); len(rates) > 0 {
			row := chartRow{
				Y: len(rows) * rowHeight, Title: strings.ReplaceAll(sys.title, "`", ""), Ours: strings.HasPrefix(sys.name, portd.name),
				Rate: rates.median(), Median: medianLatency(sys, c256)(r.results).median(), P99: p99Latency(sys, c256)(r.results).median(),
			}
			row.RateLabel, row.LatencyLabel = wholeNumber(row.Rate), wholeNumber(row.Median)+" / "+wholeNumber(row.P99)
			rows, topRate, topLatency = append(rows, row), max(topRate, row.Rate), max(topLatency, row.P99)
		}
	}
	for i := range rows {
		row := &rows[i]
		row.Rate, row.Median, row.P99 = barWidth*row.Rate/topRate, barWidth*row.Median/topLatency, barWidth*row.P99/topLatency
	}

	var svg strings.Builder
	err := template.Must(template.New("chart").Parse(chartSource)).Execute(&svg, struct {
		Rows   []chartRow
		Height int
	}{rows, (len(rows) + 2) * rowHeight})
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
