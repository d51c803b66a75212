package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

func printSets(w io.Writer, sets []api.Set) {
	count := func(heading string, of func(api.SetStatus) int) column[api.Set] {
		return always(heading, func(s api.Set) string { return strconv.Itoa(of(s.Status)) })
	}
	revised := slices.ContainsFunc(sets, func(s api.Set) bool { return s.Strategy != nil || s.Revision > 1 })
	printTable(w, sets,
		always("NAME", func(s api.Set) string { return s.Name }),
		ifAny("NAMESPACE", func(s api.Set) string { return s.Namespace }),
		always("DESIRED", desiredCell),
		count("CURRENT", func(s api.SetStatus) int { return s.Replicas }),
		count("READY", func(s api.SetStatus) int { return s.ReadyReplicas }),
		count("RESERVED", func(s api.SetStatus) int { return s.ReservedReplicas }),
		count("ALLOCATED", func(s api.SetStatus) int { return s.AllocatedReplicas }),
		count("SHUTDOWN", func(s api.SetStatus) int { return s.ShutdownReplicas }),
		always("SCHEDULING", func(s api.Set) string { return string(s.Scheduling) }),
		ifAny("PLAYERS", func(s api.Set) string { return counterCell(playersIn(s.Status)) }),
		ifAny("REVISION", func(s api.Set) string { return onlyIf(revised, strconv.Itoa(s.Revision)) }),
		ifAny("BUILD", func(s api.Set) string { return cmp.Or(s.Template, &api.Template{}).Build }),
		ifAny("ROLLOUT", func(s api.Set) string { return onlyIf(revised, rolloutCell(s)) }),
		ifAny("CONDITIONS", conditionsCell))
}

func desiredCell(s api.Set) string {
	if s.Deleting {
		return "deleting"
	}
	return strconv.Itoa(*cmp.Or(s.Replicas, new(0)))
}

// playersIn is [playersOf] for all the servers of a set.
func playersIn(status api.SetStatus) *api.Counter {
	total, found := status.Lists[playersKey]
	if !found {
		total, found = status.Counters[playersKey]
	}
	if status.Players != nil || !found {
		return status.Players
	}
	return &api.Counter{Count: total.Count, Capacity: total.Capacity}
}

func rolloutCell(s api.Set) string {
	return string(s.Status.Rollout.State) + onlyIf(s.RolledBackFrom != 0, ",rolled-back")
}

// conditionsCell has each reason once, though a set has NodeFailing for each such node.
func conditionsCell(s api.Set) string {
	var reasons []string
	for _, condition := range s.Status.Conditions {
		reasons = append(reasons, string(condition.Reason))
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), ",")
}

// printConditions prints a set's conditions, if it has any.
func printConditions(w io.Writer, s api.Set) {
	if len(s.Status.Conditions) == 0 {
		return
	}
	row(w)
	row(w, "AGE", "CONDITION", "MESSAGE")
	for _, c := range s.Status.Conditions {
		row(w, ageCell(c.Since), string(c.Reason), c.Message)
	}
}

func printAutoscalers(w io.Writer, autoscalers []api.Autoscaler) {
	row(w, "NAME", "POLICY", "STATE", "CURRENT", "DESIRED", "SCALED")
	for _, a := range autoscalers {
		state := "idle"
		switch {
		case a.Status.ScalingLimited:
			state = "limited"
		case a.Status.AbleToScale:
			state = "able"
		case slices.ContainsFunc(a.Events, func(e api.Event) bool { return e.Type == api.Warning }):
			state = "unable"
		}
		row(w, a.Name, cmp.Or(a.Status.LastAppliedPolicy, string(a.Policy.Type)), state,
			strconv.Itoa(a.Status.CurrentReplicas), strconv.Itoa(a.Status.DesiredReplicas), ageCell(a.Status.LastScaleTime))
	}
}

// printEvents prints an object's events, if it has any.
func printEvents(w io.Writer, events []api.Event) {
	if len(events) == 0 {
		return
	}
	row(w)
	row(w, "AGE", "TYPE", "REASON", "COUNT", "MESSAGE")
	for _, e := range events {
		row(w, ageCell(e.LastAt), string(e.Type), e.Reason, strconv.Itoa(e.Count), e.Message)
	}
}

// ageCell formats an age in the largest unit of which it has at least two.
func ageCell(at time.Time) string {
	const day = 24 * time.Hour
	age := max(time.Since(at), 0)
	switch {
	case at.IsZero():
		return absent
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh", age/time.Hour)
	default:
		return fmt.Sprintf("%dd", age/day)
	}
}
