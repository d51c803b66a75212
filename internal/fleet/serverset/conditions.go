package serverset

import (
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// updateConditions makes a set's conditions those that hold.
func (c *controller) updateConditions(set *setState) {
	c.awaitRecount(set)
	c.setCondition(set, api.ConditionNoNodeFits, len(set.noRoom) > 0, func(present string) string {
		if set.recount.message != "" && set.refusal == "" {
			return set.recount.message
		}
		return set.sharedMessage(set.noRoom, present, func(s *server) string { return s.Message })
	})
	c.setCondition(set, api.ConditionLimitsNotEnforced, len(set.unlimited) > 0, func(present string) string {
		return set.sharedMessage(set.unlimited, present, func(s *server) string { return "on " + s.Node + ": " + s.Unlimited })
	})
	c.setCondition(set, api.ConditionNodeFailing, set.failingNodes.Len() > 0, func(string) string { return set.failingMessage() })
	c.setCondition(set, api.ConditionNodesSilent, set.Silent, func(string) string { return set.silenceMessage() })
	c.setCondition(set, api.ConditionRolloutStalled, set.Rollout.Stalled, func(string) string { return set.stallMessage() })
}

// setCondition starts, ends or rewords a condition. message is given its present wording, or "".
func (c *controller) setCondition(set *setState, reason api.ConditionReason, holds bool, message func(present string) string) {
	conditions := set.Status.Conditions
	at := slices.IndexFunc(conditions, func(condition api.Condition) bool { return condition.Reason == reason })
	switch {
	case !holds && at < 0:
		return
	case !holds:
		conditions = slices.Delete(slices.Clone(conditions), at, at+1)
	case at < 0:
		started := api.Condition{Reason: reason, Message: message(""), Since: time.Now().UTC().Truncate(time.Second)}
		conditions = append(slices.Clone(conditions), started)
		if reason != api.ConditionNodeFailing { // which has an event for each node
			c.note(set, api.Warning, string(reason), started.Message)
		}
	default:
		wording := message(conditions[at].Message)
		if wording == conditions[at].Message {
			return
		}
		conditions = slices.Clone(conditions)
		conditions[at].Message = wording
	}
	set.Status.Conditions = conditions
	c.touch(set)
}

// sharedMessage returns the message of one of some servers. It keeps the present one while that
// may still be true of any, so that the condition does not change at each pass.
func (set *setState) sharedMessage(servers nameSet, present string, messageOf func(*server) string) (message string) {
	const sample = 16
	seen := 0
	for name := range servers {
		message = messageOf(set.servers[name])
		seen++
		if message == present || seen == sample && present == "" {
			return message
		} else if seen == sample {
			return present
		}
	}
	return message
}

func (set *setState) stallMessage() string {
	message := fmt.Sprintf("no server of revision %d has become Ready for %v", set.Revision, set.progressDeadline())
	if set.Rollout.LastFailure != "" {
		message += "; the last failure: " + set.Rollout.LastFailure
	}
	return message
}
