// Package monitoring tests the metrics, the alert rules and the dashboard with a real Prometheus.
package monitoring
