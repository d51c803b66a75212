// Package e2e holds the tests that use portd as its users do: the real binary,
// over real sockets, on a real disk.
//
// It is a module of its own, so that the libraries of these tests stay out of
// portd's go.mod. To run one package:
//
//	go test -C e2e ./sets
package e2e
