// Package formats checks that what a release has stored opens whole.
//
// Each archive in testdata has a data directory and a backup, as a release
// wrote them. An archive is never written again. To add those of a new release,
// set portdtest.ReleasedCommit to it, and name its format:
//
//	go test -C e2e ./formats -args -write 3
package formats
