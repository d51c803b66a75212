package clustering

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// failDisk makes the kernel refuse a member's every write to a file, and wants it to give up.
func failDisk(t *testing.T, m *portdtest.Member) {
	t.Helper()
	portdtest.NoError(t, unix.Prlimit(m.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil))
	exits(t, m.Wait(), 1, "portd: the disk is full or failing", m.DataDir, "file too large")
}

func TestMemberWithAFailingDiskExitsAndHasAllThatItAnswered(t *testing.T) {
	t.Parallel()
	m, promises := portdtest.Serve(t), newLedger(t)
	promises.during(portdtest.Cluster{m}, func() {
		failDisk(t, m)
		m.Restart()
	})
	promises.audit(m)
}

func TestClusterOutlivesAFailingDisk(t *testing.T) {
	t.Parallel()
	c, promises := portdtest.ServeCluster(t, 3), newLedger(t)
	leader := c.Named(awaitShape(t, c[0], spreadOver("a", "b", "c")).Shards[0].Leader)
	promises.during(without(c, leader), func() { failDisk(t, leader) })
	leader.Restart()
	promises.audit(c...)
}

// hangDisk holds each fdatasync of a member until the returned process is killed.
func hangDisk(t *testing.T, strace string, m *portdtest.Member) *portdtest.Process {
	t.Helper()
	tracer := portdtest.Command{Program: strace, Args: []string{
		"-f", "-p", strconv.Itoa(m.Pid()), "-e", "trace=fdatasync", "-e", "signal=none", "-e", "inject=fdatasync:delay_enter=600s",
	}}.Start(t)
	portdtest.Eventually(t, func() error {
		switch log := tracer.Log(); {
		case strings.Contains(log, "Operation not permitted"):
			portdtest.Lacks(t, "a system that lets strace attach to other processes than its children: %s", log)
		case !strings.Contains(log, "fdatasync("):
			return errors.New("no fdatasync hangs yet")
		}
		return nil
	})
	return tracer
}

func TestLeaderWithAHungDiskStepsAside(t *testing.T) {
	t.Parallel()
	strace := portdtest.Program(t, "strace")
	c, promises := portdtest.ServeCluster(t, 3, "--shards", "1"), newLedger(t)
	name := awaitShape(t, c[0], spreadOver("a", "b", "c")).Shards[0].Leader
	hung := c.Named(name)
	others := without(c, hung)

	var tracer *portdtest.Process
	promises.during(others, func() {
		tracer = hangDisk(t, strace, hung)
		awaitShape(t, others[0], func(c api.Cluster) error {
			if leader := c.Shards[0].Leader; leader == "" || leader == name {
				return errors.New("no other member leads")
			}
			return nil
		})
	})
	// Its network is sound, so it can still forward.
	promises.fill(hung)

	tracer.Kill()
	promises.audit(c...)
}
