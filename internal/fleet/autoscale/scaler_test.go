package autoscale

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	interval      = 30 * time.Second
	scaledToSeven = "Normal AutoScalingSet x1: scaled the set from 3 to 7 replicas"
)

var (
	// five wants 7 replicas of the rig's set.
	five = buffer(number(5), 0, 100)
	hook = webhook("http://localhost")
)

func able(desired int, scaledAt time.Time, policy string) api.AutoscalerStatus {
	return api.AutoscalerStatus{CurrentReplicas: 3, DesiredReplicas: desired, AbleToScale: true, LastScaleTime: scaledAt, LastAppliedPolicy: policy}
}

func TestRunsWhenWrittenAndAtEachInterval(t *testing.T) {
	withRig(t, func(r *rig) {
		start := time.Now()
		r.put(five, 0)
		r.want(able(7, start, "Buffer"), scaledToSeven)
		portdtest.Equal(r.t, "runs and commits", []int{r.count(&r.censuses), r.count(&r.commits)}, []int{1, 2})

		r.with(func() { r.set.Status.AllocatedReplicas = 3 })
		r.pass(interval - time.Millisecond)
		r.wantReplicas(7)
		r.pass(time.Millisecond)
		r.want(able(8, start.Add(interval), "Buffer"), scaledToSeven, "Normal AutoScalingSet x1: scaled the set from 7 to 8 replicas")
		r.wantSettled()

		r.with(func() { r.set.Status.AllocatedReplicas = 1 })
		r.workers["lobby"].trigger()
		r.pass(0)
		r.wantReplicas(6)

		r.remove()
		runs := r.count(&r.censuses)
		r.pass(time.Hour)
		portdtest.Equal(r.t, "runs after the delete", r.count(&r.censuses), runs)
	})
}

func TestNothingToScaleIsNoEvent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(buffer(number(1), 0, 100), 0)
		r.want(able(3, time.Time{}, "Buffer"))
	})
}

func TestMissingSet(t *testing.T) {
	withRig(t, func(r *rig) {
		start := time.Now()
		r.put(five, 0)
		r.with(func() { r.set = nil })
		r.pass(interval)
		r.want(api.AutoscalerStatus{LastScaleTime: start}, scaledToSeven, `Warning FailedGetSet x1: there is no set "lobby"`)
		r.wantSettled()
	})
}

func TestDeletingSetIsLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		start := time.Now()
		r.put(five, 0)
		r.with(func() { r.set.Deleting, r.set.Status = true, api.SetStatus{} })
		r.wantSettled()
		r.want(able(7, start, "Buffer"), scaledToSeven)
	})
}

func TestScheduleComesAndGoes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(evenings(five), 0)
		r.pass(17*time.Hour - 2*time.Minute)
		r.want(api.AutoscalerStatus{})
		r.pass(interval)
		scaled := able(7, time.Now(), "Schedule")
		r.want(scaled, scaledToSeven)

		r.pass(2*time.Hour + 90*time.Second)
		r.with(func() { r.set.Status = api.SetStatus{} })
		r.wantSettled()
		r.want(scaled, scaledToSeven)
	})
}

func TestPolicyFailureIsAnEventEachTimeItBegins(t *testing.T) {
	withRig(t, func(r *rig) {
		broken := errors.New("\xff" + strings.Repeat("é", 2000))
		message := "\uFFFD" + strings.Repeat("é", maxMessageRunes-1)
		r.answerErr = broken
		r.put(hook, 0)
		r.wantSettled()
		r.want(api.AutoscalerStatus{}, "Warning PolicyFailed x1: "+message)
		r.wantReplicas(3)

		r.with(func() { r.answer, r.answerErr = result{replicas: 3}, nil })
		r.pass(interval)
		r.want(able(3, time.Time{}, "Webhook"), "Warning PolicyFailed x1: "+message)
		r.with(func() { r.answerErr = broken })
		r.pass(interval)
		r.want(api.AutoscalerStatus{}, "Warning PolicyFailed x2: "+message)
	})
}

func TestBoundIsNamed(t *testing.T) {
	withRig(t, func(r *rig) {
		limited := able(7, time.Now(), "Buffer")
		limited.ScalingLimited = true
		const least, most = "Warning ScalingLimited x1: scaling is limited by minReplicas, which is 7", "Warning ScalingLimited x1: scaling is limited by maxReplicas, which is 7"
		r.put(buffer(number(1), 7, 7), 0)
		r.wantSettled()
		r.want(limited, scaledToSeven, least)

		r.with(func() { r.set.Status.AllocatedReplicas = 7 })
		r.pass(interval)
		r.want(limited, scaledToSeven, least, most)
	})
}

func TestFailedWriteOfTheSetIsRetriedWithBackOff(t *testing.T) {
	withRig(t, func(r *rig) {
		const failed = "Warning AutoScalingSetError x1: the set cannot be written: the queue is full"
		r.put(buffer(number(1), 0, 100), 0)
		r.with(func() { r.scaleErr = api.Errorf(api.ErrOverloaded, "the queue is full") })
		r.put(five, 0)
		r.pass(10 * time.Second)
		r.want(able(3, time.Time{}, "Buffer"), failed)
		// Pauses of 0.1, 0.2 ... 6.4 s, each give or take a fifth.
		portdtest.Equal(r.t, "tries and commits", []int{r.count(&r.scales), r.count(&r.commits)}, []int{7, 2})

		r.with(func() { r.scaleErr = nil })
		r.pass(6 * time.Second)
		r.wantReplicas(7)
		r.want(able(7, r.stored().Value.Autoscaler.Events[1].LastAt, "Buffer"), failed, scaledToSeven)
	})
}

func TestNewPolicyDoesNotWaitForTheOldWebhook(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answer, r.delay = result{replicas: 50}, 10*time.Second
		r.put(chain(hook, buffer(number(40), 0, 100)), time.Hour)
		r.put(five, time.Hour)
		r.wantReplicas(7)
		status := able(7, time.Now(), "Buffer")
		r.wantSettled()
		r.want(status, scaledToSeven)
	})
}

func TestLateAnswerOfAReplacedPolicyChangesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.answer, r.delay = result{replicas: 50}, 10*time.Second
		r.put(hook, 0)
		r.store(five, 0)
		time.Sleep(time.Minute)
		r.wantReplicas(3)
		r.want(api.AutoscalerStatus{})
	})
}

func TestScalingIsNotedDespiteAWriteJustAfterIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.afterScale = func() {
			r.store(five, time.Minute)
			r.endTerm()
		}
		r.put(five, 0)
		r.want(able(7, time.Now(), "Buffer"), scaledToSeven)
		portdtest.Equal(r.t, "the delay", r.stored().Value.Autoscaler.ScaleDownDelay, api.Duration(time.Minute))
	})
}

func TestScaleDownDelay(t *testing.T) {
	const delay = 5 * time.Minute
	answer := func(r *rig, answer result, err error) { r.with(func() { r.answer, r.answerErr = answer, err }) }
	// Each change comes when the result has been 20, and then 10 for a minute.
	for name, test := range map[string]struct {
		change func(*rig)
		// The set has held replicas for that long after the change, and then 10.
		held    int
		heldFor time.Duration
	}{
		"no change":    {func(*rig) {}, 20, delay - time.Minute},
		"a new policy": {func(r *rig) { r.put(buffer(number(8), 0, 100), delay) }, 20, delay - time.Minute},
		"a new leader": {(*rig).failOver, 20, delay},
		"a new leader during a failure": {func(r *rig) {
			answer(r, result{}, errors.New("broken"))
			r.pass(interval)
			answer(r, result{replicas: 10}, nil)
			r.failOver()
		}, 20, delay},
		"a rise": {func(r *rig) {
			answer(r, result{replicas: 30}, nil)
			r.pass(interval)
			answer(r, result{replicas: 10}, nil)
		}, 30, delay},
		"a new set": {func(r *rig) { r.with(func() { r.set.UID, r.set.Replicas = "second", new(1) }) }, 1, interval},
		"a new autoscaler": {func(r *rig) {
			r.remove()
			r.put(hook, delay)
		}, 10, interval},
		"scale:false": {func(r *rig) {
			r.with(func() { r.set.Replicas = new(10) })
			answer(r, result{replicas: 10, keep: true}, nil)
		}, 10, 2 * interval},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				answer(r, result{replicas: 20}, nil)
				r.put(hook, delay)
				answer(r, result{replicas: 10}, nil)
				r.pass(time.Minute)
				test.change(r)
				r.pass(test.heldFor - time.Second)
				r.wantReplicas(test.held)
				r.pass(time.Second)
				r.wantReplicas(10)
			})
		})
	}
}

func TestOnChangeRunsAtEachChangeAndAsksAWebhookOnceASecond(t *testing.T) {
	withRig(t, func(r *rig) {
		r.sync.Type = api.SyncOnChange
		r.put(five, 0)
		r.pass(time.Second)
		portdtest.Equal(r.t, "runs while nothing changes", r.count(&r.censuses), 1)
		r.with(func() { r.set.Status.AllocatedReplicas = 3 })
		r.pass(10 * time.Millisecond)
		r.wantReplicas(8)

		r.with(func() { r.answer = result{replicas: 8} })
		r.put(hook, 0)
		before := r.count(&r.censuses)
		for range 35 {
			r.with(func() { r.set.Status.Allocations++ })
			r.pass(100 * time.Millisecond)
		}
		portdtest.Equal(r.t, "runs in 3.5 s of changes", r.count(&r.censuses)-before, 3)
	})
}
