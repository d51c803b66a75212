package autoscale

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

const (
	// stepTimeout bounds each read and write of a run.
	stepTimeout = 5 * time.Second
	// After a read or a write fails, the pause doubles from the first to the second.
	firstBackOff   = 100 * time.Millisecond
	longestBackOff = 30 * time.Second
	// These bound the pause before a run that a change prompts.
	shortestChangePause = 5 * time.Millisecond
	longestChangePause  = 50 * time.Millisecond
	webhookPause        = time.Second
)

var errConflict = errors.New("the autoscaler was written during its run")

// sets is what an autoscaler needs of [serverset.Sets].
type sets interface {
	Census(context.Context, serverset.CensusRequest) (serverset.Census, error)
	Scale(context.Context, serverset.ScaleRequest) error
	AwaitStatus(ctx context.Context, set string, known *api.SetStatus)
}

// dependencies is what all scalers share.
type dependencies struct {
	sets sets
	read func(ctx context.Context, name string) (object.Stored[record], error)
	// write reports whether the write's condition held.
	write   func(context.Context, raftfsm.Write) (bool, error)
	ask     func(context.Context, *api.WebhookPolicy, api.Set) (result, error)
	metrics *metrics
	log     *slog.Logger
}

// scaler runs one autoscaler, and remembers its results for scaleDownDelay.
type scaler struct {
	*dependencies
	history history
	// setUID is that of the set which history is about.
	setUID string
	// seen is the set's status as the last run read it, or nil if there was no set.
	seen *api.SetStatus
	// askedAt is when a webhook was last called.
	askedAt time.Time
}

// loop runs one revision of an autoscaler now, at each interval, when triggered and perhaps at each change, until ctx ends.
func (s *scaler) loop(ctx context.Context, written record, triggered <-chan struct{}) {
	interval := time.Duration(*written.Autoscaler.Sync.FixedInterval.Seconds) * time.Second
	pauses := retry.NewBackoff(firstBackOff, longestBackOff).WithJitter(0.2)
	for ctx.Err() == nil {
		began, pause := time.Now(), interval
		outcome, err := s.run(ctx, written.Autoscaler.Name, written.revision())
		switch {
		case ctx.Err() != nil && err != nil:
			return
		case err != nil:
			s.log.Debug("an autoscaler will try again", "name", written.Autoscaler.Name, "cause", err)
			outcome, pause = outcomeError, min(pauses.Next(), interval)
		default:
			pauses.Reset()
		}
		s.metrics.observe(outcome, time.Since(began))
		waiting, stopWaiting := context.WithTimeout(ctx, pause)
		if written.Autoscaler.Sync.Type == api.SyncOnChange && err == nil {
			go s.endAtChange(waiting, stopWaiting, written.Autoscaler.Name, s.seen, s.pauseAfter(began))
		}
		select {
		case <-waiting.Done():
		case <-triggered:
		}
		stopWaiting()
	}
}

// endAtChange calls end once a pause has passed, and the set has another status than the one seen.
func (d *dependencies) endAtChange(ctx context.Context, end func(), set string, seen *api.SetStatus, pause time.Duration) {
	defer end()
	if retry.Sleep(ctx, pause) {
		d.sets.AwaitStatus(ctx, set, seen)
	}
}

// pauseAfter returns the least time from the end of a run until one that a change prompts.
// It is as long as the run, within bounds, so that a set which changes all the time does not keep its shard busy.
func (s *scaler) pauseAfter(began time.Time) time.Duration {
	return max(min(time.Since(began), longestChangePause), shortestChangePause, time.Until(s.askedAt.Add(webhookPause)))
}

func (s *scaler) askWebhook(ctx context.Context, policy *api.WebhookPolicy, set api.Set) (result, error) {
	defer func() { s.askedAt = time.Now() }()
	return s.ask(ctx, policy, set)
}

// run fails if it should be repeated before the next interval.
func (s *scaler) run(ctx context.Context, name string, own revision) (outcome, error) {
	reading, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	stored, err := s.read(reading, name)
	if err != nil {
		return "", err
	}
	if stored.Value.revision() != own {
		return outcomeIdle, nil // it is about to be stopped
	}
	autoscaler := &stored.Value.Autoscaler
	input, err := s.readInput(reading, autoscaler)
	switch {
	case errors.Is(err, api.ErrNotFound):
		return outcomeNoSet, s.save(ctx, stored, stored.Value.unable(reasonNoSet, fmt.Sprintf("there is no set %q", name), time.Now()))
	case err != nil:
		return "", err
	case input.set.Deleting:
		return outcomeIdle, nil
	}

	s.resetHistory(autoscaler.Status, input)
	outcome, err := s.decideAndApply(ctx, stored, input)
	if input.ended != 0 && outcome != outcomeScaled && err == nil {
		// The set waits for this before it replaces the matches that have ended.
		_ = s.scale(ctx, stored, input, serverset.ScaleRequest{Keep: true}) // or it stops waiting by itself
	}
	return outcome, err
}

func (s *scaler) decideAndApply(ctx context.Context, stored object.Stored[record], input policyInput) (outcome, error) {
	autoscaler := &stored.Value.Autoscaler
	decision, err := input.decide(ctx, &autoscaler.Policy)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err() // a webhook that was cut off has not failed
	case errors.Is(err, errInactive):
		return outcomeIdle, nil
	case err != nil:
		return outcomePolicyFailed, s.save(ctx, stored, stored.Value.unable(reasonPolicyFailed, err.Error(), time.Now()))
	}
	largest := s.history.add(decision.replicas, time.Now(), time.Duration(autoscaler.ScaleDownDelay))
	if largest > decision.replicas && !decision.keep {
		decision = result{replicas: largest, policy: decision.policy}
	}
	return s.apply(ctx, stored, input, decision)
}

func (s *scaler) readInput(ctx context.Context, autoscaler *api.Autoscaler) (policyInput, error) {
	keys := appendKeys(nil, &autoscaler.Policy)
	census, err := s.sets.Census(ctx, serverset.CensusRequest{Set: autoscaler.Name, Keys: keys, OnChange: autoscaler.Sync.Type == api.SyncOnChange})
	s.seen = nil
	if err == nil {
		s.seen = &census.Set.Status
	}
	input := policyInput{set: census.Set, ended: census.Ended, candidates: map[api.Priority][]api.Counter{}, now: time.Now(), ask: s.askWebhook}
	for i, values := range census.Candidates {
		input.candidates[keys[i]] = values
	}
	return input, err
}

// resetHistory makes the history that of the present set. A new leader does not know when its
// predecessor had which result, so it treats the last stored result as one from just now.
func (s *scaler) resetHistory(stored api.AutoscalerStatus, input policyInput) {
	switch {
	case s.setUID == input.set.UID:
	case s.setUID != "":
		s.history = nil
	case stored.AbleToScale || !stored.LastScaleTime.IsZero():
		// The set's replicas show the last result even if a failure cleared it from the status,
		// or a crash kept it from being stored.
		s.history = history{{max(stored.DesiredReplicas, *input.set.Replicas), input.now}}
	}
	s.setUID = input.set.UID
}

func (s *scaler) apply(ctx context.Context, stored object.Stored[record], input policyInput, decision result) (outcome, error) {
	set := input.set
	if decision.replicas == *set.Replicas {
		return outcomeUnchanged, s.save(ctx, stored, stored.Value.decided(set, decision, time.Now()))
	}
	err := s.scale(ctx, stored, input, serverset.ScaleRequest{Replicas: decision.replicas})
	switch {
	case err == nil:
		return outcomeScaled, s.saveScaling(ctx, stored, set, decision)
	case ctx.Err() != nil:
		return "", err
	default:
		message := "the set cannot be written: " + api.AsError(err).Message
		return "", errors.Join(err, s.save(ctx, stored, stored.Value.warned(reasonScaleFailed, message, time.Now())))
	}
}

// scale sends the set a decision, which it completes with what the decision rests on.
func (s *scaler) scale(ctx context.Context, stored object.Stored[record], input policyInput, request serverset.ScaleRequest) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	request.Set, request.UID, request.Ended, request.Guard = input.set.Name, input.set.UID, input.ended, kind.Check(stored)
	request.ByTeam = stored.Value.ByTeam
	return s.sets.Scale(ctx, request)
}

// saveScaling records that the set was scaled. It goes on even if the autoscaler is changed or
// leadership moves meanwhile, because no later run could tell that it happened.
func (s *scaler) saveScaling(ctx context.Context, stored object.Stored[record], set api.Set, decision result) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	for uid := stored.Value.Autoscaler.UID; stored.Value.Autoscaler.UID == uid; {
		err := s.save(ctx, stored, stored.Value.decided(set, decision, time.Now()))
		if !errors.Is(err, errConflict) {
			return err
		}
		if stored, err = s.read(ctx, stored.Name); err != nil {
			return err
		}
	}
	return nil
}

// save stores what a run has made of a record, if that differs.
func (s *scaler) save(ctx context.Context, stored object.Stored[record], changed record) error {
	before := kind.Put(stored)
	stored.Value = changed
	write := kind.Put(stored)
	if write == before {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	written, err := s.write(ctx, write)
	if err == nil && !written {
		return errConflict
	}
	return err
}
