package member

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

const (
	// catchUpTimeout is how long a replica has to reach a checkpoint.
	catchUpTimeout = 10 * time.Second
	// verifyRounds gives a replica that was restarting or moving a second chance.
	verifyRounds = 2
)

// checkpoint is an index of a group's log, and the replicas that should have it.
type checkpoint struct {
	Index    uint64          `json:"index"`
	Replicas []shard.Replica `json:"replicas"`
}

func takeCheckpoint(ctx context.Context, replica *shard.Shard, _ struct{}) (checkpoint, error) {
	index, err := replica.Checkpoint(ctx)
	return checkpoint{Index: index, Replicas: replica.Replicas()}, err
}

type digestRequest struct {
	Group cluster.Group `json:"group"`
	Index uint64        `json:"index"`
}

// digest is one replica's state at a checkpoint.
type digest struct {
	Hash   string `json:"hash"`
	Leases int    `json:"leases"`
	// Audit says how its bitsets differ from its leases, if they do.
	Audit string `json:"audit,omitzero"`
}

func (m *Members) answerDigest(ctx context.Context, request digestRequest) (digest, error) {
	replica := m.Cluster.Replica(request.Group)
	if replica == nil {
		return digest{}, api.Errorf(api.ErrNotFound, "it holds no replica")
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	view, err := replica.ViewAt(ctx, request.Index)
	if err != nil {
		return digest{}, api.Errorf(api.ErrUnavailable, "it is behind: %v", err)
	}
	hash := sha256.New()
	if err := view.Save(hash); err != nil {
		return digest{}, err
	}
	d := digest{Hash: fmt.Sprintf("%x", hash.Sum(nil)), Leases: view.LeaseCount()}
	if err := replica.Audit(); err != nil {
		d.Audit = err.Error()
	}
	return d, nil
}

// Verify compares the replicas of each group at one index of its log, and each
// replica's bitsets with its leases. A replica that cannot be asked is a problem too.
func (m *Members) Verify(ctx context.Context) (api.Verification, error) {
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	problems, err := cluster.Gather(ctx, m.Cluster.Groups(), m.verifyGroup, layout)
	all := slices.Concat(problems...)
	return api.Verification{OK: len(all) == 0, Problems: all}, err
}

func (m *Members) verifyGroup(ctx context.Context, group cluster.Group, layout Layout) (problems []string, err error) {
	for range verifyRounds {
		leading, cancel := context.WithTimeout(ctx, passTimeout-statusTimeout)
		at, err := m.checkpoint.Run(leading, group, struct{}{})
		cancel()
		if err != nil {
			return nil, err
		}
		reports := make([]report, len(at.Replicas))
		var asking sync.WaitGroup
		for i, r := range at.Replicas {
			reports[i].member = layout.nameOf(r.ID)
			asking.Go(func() {
				reports[i].digest, reports[i].err = m.digest.Call(ctx, peer.MemberOf(r.ID), digestRequest{group, at.Index})
			})
		}
		asking.Wait()
		problems = compare(group, at.Index, reports)
		if !slices.ContainsFunc(reports, func(r report) bool { return r.err != nil }) {
			break
		}
	}
	return problems, nil
}

type report struct {
	member string
	digest digest
	err    error
}

func compare(group cluster.Group, index uint64, reports []report) (problems []string) {
	var first *report
	for _, r := range reports {
		if r.digest.Audit != "" {
			problems = append(problems, fmt.Sprintf("%s on %s: %s", group, r.member, r.digest.Audit))
		}
		switch {
		case r.err != nil:
			problems = append(problems, fmt.Sprintf("%s on %s could not be checked: %s", group, r.member, api.AsError(r.err).Message))
		case first == nil:
			first = &r
		case r.digest.Hash != first.digest.Hash:
			problems = append(problems, fmt.Sprintf("%s differs at index %d: %s has %d leases and the hash %.12s, %s has %d and %.12s",
				group, index, first.member, first.digest.Leases, first.digest.Hash, r.member, r.digest.Leases, r.digest.Hash))
		}
	}
	return problems
}
