// Package balancers tests the balancer against the real binary: with a provider
// that records its calls, with commands, and with real traffic through nginx.
package balancers
