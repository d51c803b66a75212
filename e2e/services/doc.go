// Package services tests services against the real binary. The tests play the
// balancer themselves.
package services
