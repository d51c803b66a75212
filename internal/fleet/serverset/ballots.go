package serverset

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/retry"
)

// Among the sets that a claim names, its id holds one server, whatever copies of the claim are
// under way and whichever sets those name. There is no transaction across shards, so a claim with
// an id and several sets works as a proposer does in Paxos:
//
//  1. It prepares each set under a ballot. A set answers with the server that the id holds, or
//     stores the ballot and all the sets' names, unless it has a higher one. If an earlier ballot
//     there named further sets, the claim prepares those too.
//  2. If no set had a server, it takes one from the first that can give one, and still has its ballot.
//
// Of two copies that share a set, the one with the higher ballot therefore either sees the
// other's server, or keeps the other from taking one. A claim on one set takes a server in one
// commit, unless it finds a ballot there; it then goes through both steps too.

// Ballots are stored as SET/ID. The set need not exist.
const ballotKind object.Kind[ballot] = "ballot"

// maxBallotSets bounds the sets that the copies of one claim may name in all.
const maxBallotSets = 4 * api.MaxClaimSets

type ballot struct {
	Number uint64   `json:"number"`
	Sets   []string `json:"sets"`
	// Expired takes no server. The record stays for as long as the id holds one in any of Sets.
	Expired bool `json:"expired,omitzero"`
}

type ballotRequest struct {
	Set    string `json:"set"`
	ID     string `json:"id"`
	Ballot ballot `json:"ballot"`
}

// promise is a set's answer to a prepare.
type promise struct {
	Held *api.Server `json:"held,omitzero"`
	// Before is the ballot that the set had. If it is higher, the set still has it.
	Before ballot `json:"before,omitzero"`
}

// errContested is a controller's answer to a claim that lacks the set's ballot for its id.
var errContested = &api.Error{Code: api.ErrUnavailable, Reason: "contested", Message: "another copy of the claim is under way; try again"}

func isContested(err error) bool { return err != nil && api.AsError(err).Reason == errContested.Reason }

// claimByBallot returns nil if no set has a server for the claim.
func (s *Sets) claimByBallot(ctx context.Context, request claimRequest) (*api.Server, error) {
	own := ballot{Sets: request.Claim.Sets}
	for pauses := retry.NewBackoff(4*time.Millisecond, 250*time.Millisecond).WithJitter(0.9); ; {
		// The low bits are random, so that two copies do not pick the same number.
		own.Number = max(uint64(time.Now().UnixMilli()), own.Number>>20+1)<<20 | rand.Uint64N(1<<20)
		claimed, err := s.tryBallot(ctx, request, &own)
		if !isContested(err) {
			return claimed, err
		}
		if !pauses.Wait(ctx) {
			return nil, api.Errorf(api.ErrUnavailable, "%s", errContested.Message)
		}
	}
}

// tryBallot adds to own the sets and the higher numbers that it learns of.
func (s *Sets) tryBallot(ctx context.Context, request claimRequest, own *ballot) (*api.Server, error) {
	request.Ballot = own.Number
	var first []string // the sets that had no ballot
	for prepared := 0; prepared < len(own.Sets); {
		if len(own.Sets) > maxBallotSets {
			return nil, api.Invalidf("id", "has been used with more than %d different sets; give each match its own id", maxBallotSets)
		}
		sets := own.Sets[prepared:]
		prepared = len(own.Sets)
		promises, err := askSets(ctx, s, s.prepare, sets, request.Claim.ID, *own)
		for i, p := range promises {
			if p.Held != nil {
				return p.Held, nil
			}
			if p.Before.Number == 0 {
				first = append(first, sets[i])
			}
			own.Number, own.Sets = max(own.Number, p.Before.Number), union(own.Sets, p.Before.Sets)
		}
		if err != nil {
			return nil, err
		}
		if own.Number != request.Ballot {
			return nil, errContested
		}
	}

	claimed, err := s.tryEach(ctx, request)
	if claimed == nil && err == nil {
		// So that a matchmaker which polls an empty pool leaves nothing behind. Any that stays expires.
		_, _ = askSets(ctx, s, s.withdrawBallot, first, request.Claim.ID, *own)
	}
	return claimed, err
}

// askSets asks several sets about one id, those of a shard together and all shards at once.
func askSets[A any](ctx context.Context, s *Sets, task cluster.Task[[]ballotRequest, []A], sets []string, id string, b ballot) ([]A, error) {
	requests := make([]ballotRequest, len(sets))
	for i, set := range sets {
		requests[i] = ballotRequest{set, id, b}
	}
	return cluster.Scatter(ctx, requests, func(r ballotRequest) cluster.Group { return s.cluster.ShardOf(r.Set) }, task.Run)
}

func newBallotJob[A any](all *controllers, name string, do func(*controller, ballotRequest) A) cluster.Task[[]ballotRequest, []A] {
	return newJob(all, name, func(c *controller, requests []ballotRequest) (answers []A, _ error) {
		for _, request := range requests {
			answers = append(answers, do(c, request))
		}
		return answers, nil
	})
}

// union returns a list with those of others appended that it lacks. The list itself stays as it is.
func union(list, others []string) []string {
	list = slices.Clip(list)
	for _, other := range others {
		if !slices.Contains(list, other) {
			list = append(list, other)
		}
	}
	return list
}

func (c *controller) prepare(request ballotRequest) promise {
	name := within(request.Set, request.ID)
	p := promise{Held: c.sets[request.Set].heldBy(request.ID), Before: c.ballots[name]}
	if p.Held == nil && p.Before.Number < request.Ballot.Number {
		c.saveBallot(name, ballot{Number: request.Ballot.Number, Sets: union(request.Ballot.Sets, p.Before.Sets)})
	}
	return p
}

func (c *controller) saveBallot(name string, b ballot) {
	c.ballots[name] = b
	write := ballotKind.Put(object.Stored[ballot]{Name: name, Value: b})
	write.Alarm = new(autoIDLifetime)
	c.write(write)
}

func (c *controller) checkBallot(request claimRequest) error {
	if request.Claim.ID == "" {
		return nil
	}
	if stored := c.ballots[within(request.Set, request.Claim.ID)]; stored.Number != request.Ballot || stored.Expired {
		return errContested
	}
	return nil
}

// withdrawBallot removes a ballot, unless a later one has replaced it.
func (c *controller) withdrawBallot(request ballotRequest) (none struct{}) {
	name := within(request.Set, request.ID)
	if stored, exists := c.ballots[name]; exists && stored.Number == request.Ballot.Number {
		delete(c.ballots, name)
		c.erase(string(ballotKind), name)
	}
	return none
}

// isBallotInUse reports whether an id holds a server in a set, or could still take one there.
func (c *controller) isBallotInUse(request ballotRequest) bool {
	stored, exists := c.ballots[within(request.Set, request.ID)]
	return exists && !stored.Expired || c.sets[request.Set].heldBy(request.ID) != nil
}

// expireBallot takes the name of a ballot whose alarm has rung. It is removed once none of its sets has it in use.
func (c *controller) expireBallot(name string) {
	set, id, _ := strings.Cut(name, "/")
	request := ballotRequest{set, id, c.ballots[name]}
	if isAutoID(id) {
		c.withdrawBallot(request)
		return
	}
	request.Ballot.Expired = true
	c.saveBallot(name, request.Ballot)
	c.followUp(func(ctx context.Context) func(*controller) {
		inUse, err := askSets(ctx, c.api, c.api.isBallotInUse, request.Ballot.Sets, id, ballot{})
		return func(c *controller) {
			if err == nil && !slices.Contains(inUse, true) {
				c.withdrawBallot(request)
			}
		}
	})
}
