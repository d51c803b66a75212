// Package api holds the types that cross portd's HTTP API, the rules that make
// them valid, and its error codes. It does no I/O.
//
// A request's Normalize method fills in defaults, rewrites each value to its
// one canonical spelling, and returns an [*Error] that names the first field
// at fault. The server calls it on everything that it receives.
package api
