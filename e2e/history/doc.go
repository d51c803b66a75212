// Package history tests events and the history of ports against the real binary.
package history
