package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const megabyte = 1e6

func inMegabytes(bytes float64) string { return strconv.FormatFloat(bytes/megabyte, 'f', 1, 64) }

// A footprint is the bytes that a member uses.
type footprint struct{ heap, resident, disk, snapshots float64 }

func (m *portdMember) footprint(ctx context.Context) (used footprint, err error) {
	before, err := m.metrics(ctx)
	if err != nil {
		return used, err
	}
	if _, err := httpGet(ctx, m.addr(), "/debug/pprof/heap?gc=1"); err != nil {
		return used, err
	}
	collected, err := m.metrics(ctx)
	if err != nil {
		return used, err
	}
	used.resident, used.heap = before.sum("process_resident_memory_bytes"), collected.sum("go_memstats_heap_alloc_bytes")

	return used, filepath.WalkDir(m.dataDir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) { // a snapshot has just been replaced
			return nil
		}
		if err == nil {
			if used.disk += float64(info.Size()); entry.Name() == "state.bin" {
				used.snapshots += float64(info.Size())
			}
		}
		return err
	})
}

// snapshots returns the names of the member's present snapshots.
func (m *portdMember) snapshots() []string {
	paths, _ := filepath.Glob(filepath.Join(m.dataDir, "state", "*", "snapshots", "*[0-9]")) // it fails only on a bad pattern
	return paths
}

type metricFamilies map[string]*dto.MetricFamily

func (m *portdMember) metrics(ctx context.Context) (metricFamilies, error) {
	page, err := httpGet(ctx, m.addr(), "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(page))
}

func (f metricFamilies) sum(gauge string) (sum float64) {
	for _, metric := range f[gauge].GetMetric() {
		sum += metric.GetGauge().GetValue()
	}
	return sum
}

func (m *portdMember) checkLeases(ctx context.Context, want int) error {
	metrics, err := m.metrics(ctx)
	if got := int(metrics.sum("portd_leases")); err == nil && got != want {
		return fmt.Errorf("the member has %d leases, not %d", got, want)
	}
	return err
}
