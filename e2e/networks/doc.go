// Package networks tests clusters on networks that half work. Each member runs
// in a network namespace of its own, with nftables rules for the fault, so the
// tests need Linux and root.
package networks
