package serverset

import (
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
)

// Every delay is an alarm on the shard's clock, so it outlasts a failover and stands still
// during an outage. A server's own alarm belongs to its state. Any other delay of a set
// is a timer: an empty record, stored as SET/PURPOSE/SUBJECT, that is there for its alarm.
const timerKind object.Kind[struct{}] = "settimer"

type timerKey struct {
	purpose timerPurpose
	// subject is the name of a server or a node, a version, or empty.
	subject string
}

type timerPurpose string

const (
	// These are about a server.
	confirmTimer timerPurpose = "confirm"
	lastedTimer  timerPurpose = "lasted"
	// These are about a node.
	lapseTimer timerPurpose = "lapse"
	lostTimer  timerPurpose = "lost"
	drainTimer timerPurpose = "drain"
	trialTimer timerPurpose = "trial"
	// These are about the set.
	autoIDTimer   timerPurpose = "autoid"
	progressTimer timerPurpose = "progress"
	returnTimer   timerPurpose = "return"
)

func (key timerKey) in(set string) string {
	return within(set, within(string(key.purpose), key.subject))
}

func parseTimer(name string) (set string, _ timerKey) {
	set, rest, _ := strings.Cut(name, "/")
	purpose, subject, _ := strings.Cut(rest, "/")
	return set, timerKey{timerPurpose(purpose), subject}
}

// alarmAfter returns an alarm that rings, even if its time is already up.
func alarmAfter(delay time.Duration) *time.Duration { return new(max(delay, time.Millisecond)) }

// startTimer starts a timer, or starts it over.
func (c *controller) startTimer(set *setState, key timerKey, delay time.Duration) {
	set.timers[key] = struct{}{}
	write := timerKind.Put(object.Stored[struct{}]{Name: key.in(set.Name)})
	write.Alarm = alarmAfter(delay)
	c.write(write)
}

func (c *controller) stopTimer(set *setState, key timerKey) {
	if set.hasTimer(key) {
		delete(set.timers, key)
		c.erase(string(timerKind), key.in(set.Name))
	}
}

func (set *setState) hasTimer(key timerKey) bool {
	_, running := set.timers[key]
	return running
}

// answerAlarms acts on the alarms that have rung. It runs first in a batch, when the log
// and the controller agree. Each answer removes its alarm's notice, which raises the
// signal again for any that did not fit.
func (c *controller) answerAlarms() {
	view := c.state()
	for _, alarms := range []struct {
		kind   string
		answer func(name string)
	}{
		{string(serverKind), c.answerServerAlarm}, {string(timerKind), c.answerTimer}, {string(claimKind), c.forgetClaim},
		{string(removedKind), c.forgetRemoved}, {string(ballotKind), c.expireBallot},
	} {
		for name := range view.Rung(alarms.kind) {
			if c.full() {
				return
			}
			alarms.answer(name)
		}
	}
}

func (c *controller) answerTimer(name string) {
	setName, key := parseTimer(name)
	set := c.sets[setName]
	if set == nil || !set.hasTimer(key) {
		return // an earlier answer has stopped it
	}
	c.stopTimer(set, key)
	c.queuePass(set)
	switch s := set.servers[key.subject]; key.purpose {
	case confirmTimer:
		// An unsynced server may have confirmed its claim after the backup.
		if s != nil && !s.unsynced {
			c.shutDown(set, s.ended(api.ReasonClaimExpired, "the server did not confirm its claim in time"))
		}
	case lastedTimer:
		if s != nil && s.State.Serving() {
			c.noteSuccess(set, s)
		}
	case lapseTimer, lostTimer, drainTimer:
		c.answerNodeTimer(set, key)
	case trialTimer:
		c.allowTrial(set, key.subject)
	case returnTimer:
		c.reindex(set)
	case autoIDTimer:
		c.forgetAutoIDs(set, key.subject)
	case progressTimer:
		set.Rollout.Stalled = true
		c.touch(set)
	}
}
