// Package jobs tests what the guides for CI jobs and for a relay's agent promise, on real clusters.
package jobs
