// Package exported checks that the promised Go API only grows. That is all of
// client, and the parts of api that client, the manual or the examples show.
// api.txt has a line for each thing that a program may rely on. To add what is new:
//
//	go test -C e2e ./exported -args -add
package exported
