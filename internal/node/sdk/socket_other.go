//go:build !linux

package sdk

import "github.com/portd/portd/internal/node/supervisor"

// withSocketPath needs a short state directory here, since a socket's path may have only 103 bytes.
func withSocketPath(dir supervisor.Dir, use func(path string) error) error {
	return use(fileIn(dir, relaySocket))
}
