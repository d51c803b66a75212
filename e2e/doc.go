// Package e2e holds the tests that use portd as its users do: the real binary,
// over real sockets, on a real disk.
package e2e
