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
type footprint struct {
	heap, resident float64
	diskUse
}

// diskUse is the bytes of a data directory, and of two parts of it.
type diskUse struct{ disk, snapshots, history float64 }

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
	used.diskUse, err = m.diskUse()
	return used, err
}

func (m *portdMember) diskUse() (used diskUse, err error) {
	err = filepath.WalkDir(m.dataDir, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) { // a snapshot has just been replaced, or events dropped
			return nil
		}
		if err != nil {
			return err
		}
		size := float64(info.Size())
		used.disk += size
		switch {
		case entry.Name() == "state.bin":
			used.snapshots += size
		case filepath.Ext(path) == ".events":
			used.history += size
		}
		return nil
	})
	return used, err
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

func (f metricFamilies) sum(name string) (sum float64) {
	for _, metric := range f[name].GetMetric() {
		sum += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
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
