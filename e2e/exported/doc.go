// Package exported checks that the Go API of the public packages only grows.
// api.txt has a line for each thing that a program may rely on. To add what is new:
//
//	go test -C e2e ./exported -args -add
package exported
