// Package sets tests sets, their servers and claims against the real binary.
// The tests play the agent themselves, and start no game server.
package sets
