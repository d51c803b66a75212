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

// findings are the problems of one group.
type findings struct {
	// Differences are between replicas, or between a replica's bitsets and its leases.
	Differences []string `json:"differences,omitempty"`
	// Unchecked names the replicas that could not be asked.
	Unchecked []string `json:"unchecked,omitempty"`
}

func differs(groups []findings) bool {
	return slices.ContainsFunc(groups, func(f findings) bool { return len(f.Differences) > 0 })
}

func problemsOf(groups []findings) []string {
	problems := []string{}
	for _, found := range groups {
		problems = append(append(problems, found.Differences...), found.Unchecked...)
	}
	return problems
}

// Verify compares the replicas of each group at one index of its log, and each
// replica's bitsets with its leases. A replica that cannot be asked is a problem too.
//
// If this or the last scheduled verify has found a difference, this result replaces that one. So the
// alert starts at once, and an operator who has mended a replica need not wait for it to end.
func (m *Members) Verify(ctx context.Context) (api.Verification, error) {
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	found, err := cluster.Gather(ctx, m.Cluster.Groups(), m.verifyGroup, layout)
	if err != nil {
		return api.Verification{}, err
	}
	if (differs(found) || differs(lastVerifyIn(m.Cluster.LocalMeta()).Groups)) && m.Cluster.Supports(cluster.Level2) && ctx.Err() == nil {
		m.recordVerify(ctx, layout, found)
	}
	problems := problemsOf(found)
	return api.Verification{OK: len(problems) == 0, Problems: problems}, nil
}

func (m *Members) verifyGroup(ctx context.Context, group cluster.Group, layout Layout) (found findings, err error) {
	for range verifyRounds {
		leading, cancel := context.WithTimeout(ctx, passTimeout-statusTimeout)
		at, err := m.checkpoint.Run(leading, group, struct{}{})
		cancel()
		if err != nil {
			return found, err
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
		found = compare(group, at.Index, reports)
		if len(found.Unchecked) == 0 || len(found.Differences) > 0 {
			break
		}
	}
	return found, nil
}

type report struct {
	member string
	digest digest
	err    error
}

func compare(group cluster.Group, index uint64, reports []report) (found findings) {
	var first *report
	for _, r := range reports {
		if r.digest.Audit != "" {
			found.Differences = append(found.Differences, fmt.Sprintf("%s on %s: %s", group, r.member, r.digest.Audit))
		}
		switch {
		case r.err != nil:
			found.Unchecked = append(found.Unchecked, fmt.Sprintf("%s on %s could not be checked: %s", group, r.member, api.AsError(r.err).Message))
		case first == nil:
			first = &r
		case r.digest.Hash != first.digest.Hash:
			found.Differences = append(found.Differences, fmt.Sprintf("%s differs at index %d: %s has %d leases and the hash %.12s, %s has %d and %.12s",
				group, index, first.member, first.digest.Leases, first.digest.Hash, r.member, r.digest.Leases, r.digest.Hash))
		}
	}
	return found
}
