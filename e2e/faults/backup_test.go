package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

var errNotSaved = errors.New("the backup lacks what existed all the while it was saved")

// backup is a file, and when it was saved.
type backup struct {
	span
	file string
}

func (r *round) saveBackup() backup {
	r.t.Helper()
	b := backup{file: filepath.Join(r.t.TempDir(), "portd.backup")}
	portdtest.Eventually(r.t, func() error {
		b.from = r.history.now()
		exit := portdtest.Run(r.t, "snapshot", "save", b.file, "--addr", r.cluster[r.random.IntN(len(r.cluster))].Addr)
		b.to = r.history.now()
		if exit.Code != 0 {
			return errors.New(exit.Stderr)
		}
		return nil
	})
	return b
}

// restore destroys the cluster, and starts its first member from the backup. The others are left empty, and ready to join.
func (b backup) restore(n *nemesis, _ []int) func() {
	n.signal(n.everyMember(), syscall.SIGKILL)
	for i, member := range n.cluster {
		member.Wait()
		portdtest.NoError(n.t, os.RemoveAll(member.DataDir))
		member.Flags = n.flagsToJoin(i)
	}
	return func() {
		if exit := portdtest.Run(n.t, "snapshot", "restore", b.file, "--data-dir", n.cluster[0].DataDir); exit.Code != 0 {
			n.t.Fatalf("the restore failed: %+v", exit)
		}
		n.cluster[0].Restart()
	}
}

// readBackup takes what a restored cluster shows as reads that were made while the backup was saved.
// So the checks of the old cluster's history hold the backup to the same rules as any answer.
func (l *load) readBackup(b backup) census {
	l.t.Helper()
	for _, o := range l.workload.readLeases(l.cluster[0].Client) {
		o.span = b.span
		l.history.addOperation(o)
	}
	saved := l.takeCensus()
	saved.span = b.span
	l.history.addScores(saved)
	report(l.t, judgeBackup(l.history.visits, saved))
	return saved
}

// judgeBackup passes over the tenants with a TTL, which may have ended since the restore.
func judgeBackup(visits []visit, saved census) (anomalies []error) {
	holdings := saved.holdings()
	tenures, _ := tenuresOf(biographies(visits))
	for _, t := range tenures {
		if t.tenant.ttl != 0 || t.from > saved.from || t.to < saved.to {
			continue
		}
		found, isSaved := holdings[t.tenant]
		wasBound := t.node != "" && t.boundAt < saved.from
		// A placement that moves while the shards are saved may have neither of its leases in the backup.
		if !isSaved && t.tenant.kind == placementKind && t.node != "" && !wasBound {
			continue
		}
		if !slices.Equal(found.ports, t.ports) || wasBound && found.node != t.node {
			anomalies = append(anomalies, fmt.Errorf("%w: the %s %s had %v, and has %v", errNotSaved, t.tenant.kind, t.tenant.name, t.holding, found))
		}
	}
	return anomalies
}

// sequel returns the history of a restored cluster. Only the host outlasts the old one, so only its claims still count.
func (h *history) sequel(saved census) *history {
	next := newHistory()
	next.began, next.claims.ends, next.claims.serverEnds = h.began, h.claims.ends, h.claims.serverEnds
	next.claims.attempts = slices.DeleteFunc(slices.Clone(h.claims.attempts), func(a attempt) bool {
		return !slices.ContainsFunc(hostedSets, a.got.isOfSet)
	})
	for _, s := range saved.scored() {
		next.addCount(count{server: s.Name, restored: true, shown: scoreOf(s)})
	}
	return next
}

func TestABackupMustHaveWhatOutlastedIt(t *testing.T) {
	placedAt := func(second time.Duration, port int) []visit {
		return []visit{{span: during(second), tenant: tenant{name: "p", kind: placementKind}, verb: claim, finding: present, holding: holding{"n1", []int{port}}}}
	}
	saved, empty := settledCensus(), census{span: during(2)}
	saved.span = during(2)
	wantVerdict(t, nil, judgeBackup(placedAt(0, 7000), saved)...)
	wantVerdict(t, nil, judgeBackup(placedAt(2, 7000), empty)...)
	wantVerdict(t, errNotSaved, judgeBackup(placedAt(0, 7000), empty)...)
	wantVerdict(t, errNotSaved, judgeBackup(placedAt(0, 7001), saved)...)
}
