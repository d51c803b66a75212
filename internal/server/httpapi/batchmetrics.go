package httpapi

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
)

// batchMetrics counts the ops of batches, whose failures the status of a batch does not show.
type batchMetrics struct{ ops *prometheus.CounterVec }

func newBatchMetrics(registry prometheus.Registerer) batchMetrics {
	m := batchMetrics{prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "portd_batch_ops_total",
		Help: `Ops of batches, by kind and by error code, which is "ok" for a success.`,
	}, []string{"op", "code"})}
	registry.MustRegister(m.ops)
	m.ops.WithLabelValues("allocate", string(api.ErrRangeExhausted)) // at 0, so that its first rise shows as one
	return m
}

// observe counts nothing for a batch that was invalid as a whole, which has no results.
func (m batchMetrics) observe(ops []api.BatchOp, results []api.BatchResult) {
	var allocated, freed float64
	for i, result := range results {
		switch {
		case result.Error != nil:
			m.ops.WithLabelValues(kindOf(ops[i]), string(result.Error.Code)).Inc()
		case result.Lease != nil:
			allocated++
		default:
			freed++
		}
	}
	m.ops.WithLabelValues("allocate", "ok").Add(allocated)
	m.ops.WithLabelValues("free", "ok").Add(freed)
}

func kindOf(op api.BatchOp) string {
	switch {
	case op.Allocate != nil && op.Free == nil:
		return "allocate"
	case op.Free != nil && op.Allocate == nil:
		return "free"
	default:
		return "unknown"
	}
}
