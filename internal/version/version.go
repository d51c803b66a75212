// Package version names this build of portd, for portd version and for what a member reports
// about itself.
package version

import "runtime/debug"

// String returns the module version that the Go tool stamped into the binary:
// a tag, or a pseudo-version that holds the commit.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
