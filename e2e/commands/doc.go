// Package commands tests the command line and the Go client against the real binary.
package commands
