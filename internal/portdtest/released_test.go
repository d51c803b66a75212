package portdtest

import (
	"os"
	"testing"
)

func TestMemberRunsTheReleasedVersion(t *testing.T) {
	m := NewMember(t)
	m.Program = Released(t)
	m.Start()
	m.WaitReady()
	Equal(t, "the program", m.command.Path, m.Program)
}

func TestMissingCommitIsToldFromFailedBuild(t *testing.T) {
	dir := t.TempDir()
	Fails(t, ErrorOf(buildCommit("0123456789012345678901234567890123456789", dir)), errNoHistory)
	Equal(t, "files left in the cache", len(Must(os.ReadDir(dir))(t)), 0)
}
