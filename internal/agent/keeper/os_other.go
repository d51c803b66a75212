//go:build !linux

package keeper

import "os"

func executable() (string, error) { return os.Executable() }

// adoptOrphans has no counterpart here. What the command leaves behind gets SIGTERM, and is not waited for.
func adoptOrphans() error { return nil }
