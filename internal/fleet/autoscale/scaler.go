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
)

var errOvertaken = errors.New("the autoscaler was written during its run")

// sets is what an autoscaler needs of [serverset.Sets].
type sets interface {
	Census(context.Context, serverset.CensusRequest) (serverset.Census, error)
	Scale(context.Context, serverset.ScaleRequest) error
}

// surroundings is what all scalers work with.
type surroundings struct {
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
	*surroundings
	history history
	// setUID is that of the set which history is about.
	setUID string
}

// keepRunning runs one edition of an autoscaler now, at each interval and when poked, until ctx ends.
func (s *scaler) keepRunning(ctx context.Context, written record, poked <-chan struct{}) {
	interval := time.Duration(*written.Autoscaler.Sync.FixedInterval.Seconds) * time.Second
	pauses := retry.NewBackoff(firstBackOff, longestBackOff).WithJitter(0.2)
	for ctx.Err() == nil {
		began, pause := time.Now(), interval
		outcome, err := s.run(ctx, written.Autoscaler.Name, written.edition())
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
		select {
		case <-ctx.Done():
		case <-poked:
		case <-time.After(pause):
		}
	}
}

// run fails if it should be repeated before the next interval.
func (s *scaler) run(ctx context.Context, name string, own edition) (outcome, error) {
	reading, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	stored, err := s.read(reading, name)
	if err != nil {
		return "", err
	}
	if stored.Value.edition() != own {
		return outcomeIdle, nil // it is about to be stopped
	}
	autoscaler := &stored.Value.Autoscaler
	facts, err := s.survey(reading, autoscaler)
	switch {
	case errors.Is(err, api.ErrNotFound):
		return outcomeNoSet, s.save(ctx, stored, stored.Value.unable(reasonNoSet, fmt.Sprintf("there is no set %q", name), time.Now()))
	case err != nil:
		return "", err
	case facts.set.Deleting:
		return outcomeIdle, nil
	}

	s.recall(autoscaler.Status, facts)
	decision, err := facts.decide(ctx, &autoscaler.Policy)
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
	return s.apply(ctx, stored, facts.set, decision)
}

func (s *scaler) survey(ctx context.Context, autoscaler *api.Autoscaler) (situation, error) {
	keys := appendKeys(nil, &autoscaler.Policy)
	census, err := s.sets.Census(ctx, serverset.CensusRequest{Set: autoscaler.Name, Keys: keys})
	facts := situation{set: census.Set, candidates: map[api.Priority][]api.Counter{}, now: time.Now(), ask: s.ask}
	for i, values := range census.Candidates {
		facts.candidates[keys[i]] = values
	}
	return facts, err
}

// recall makes history that of the present set. A new leader does not know
// when its predecessor had which result, and takes the last as one of just now.
func (s *scaler) recall(stored api.AutoscalerStatus, facts situation) {
	switch {
	case s.setUID == facts.set.UID:
	case s.setUID != "":
		s.history = nil
	case stored.AbleToScale || !stored.LastScaleTime.IsZero():
		// The set has that result even if a failure cleared it from the status, or a crash kept it out.
		s.history = history{{max(stored.DesiredReplicas, *facts.set.Replicas), facts.now}}
	}
	s.setUID = facts.set.UID
}

func (s *scaler) apply(ctx context.Context, stored object.Stored[record], set api.Set, decision result) (outcome, error) {
	if decision.replicas == *set.Replicas {
		return outcomeUnchanged, s.save(ctx, stored, stored.Value.decided(set, decision, time.Now()))
	}
	writing, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	switch err := s.sets.Scale(writing, serverset.ScaleRequest{Set: set.Name, UID: set.UID, Replicas: decision.replicas, Guard: kind.Check(stored)}); {
	case err == nil:
		return outcomeScaled, s.saveScaling(ctx, stored, set, decision)
	case ctx.Err() != nil:
		return "", err
	default:
		message := "the set cannot be written: " + api.AsError(err).Message
		return "", errors.Join(err, s.save(ctx, stored, stored.Value.warned(reasonScaleFailed, message, time.Now())))
	}
}

// saveScaling goes on even if the autoscaler is written or the lead moves
// meanwhile, since no later run could tell that the set was scaled.
func (s *scaler) saveScaling(ctx context.Context, stored object.Stored[record], set api.Set, decision result) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	for uid := stored.Value.Autoscaler.UID; stored.Value.Autoscaler.UID == uid; {
		err := s.save(ctx, stored, stored.Value.decided(set, decision, time.Now()))
		if !errors.Is(err, errOvertaken) {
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
		return errOvertaken
	}
	return err
}
