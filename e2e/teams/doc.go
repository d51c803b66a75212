// Package teams tests the real binary with two teams that share a cluster.
package teams
