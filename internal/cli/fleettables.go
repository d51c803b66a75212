package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

func printSets(w io.Writer, sets []api.Set) {
	row(w, "NAME", "DESIRED", "CURRENT", "READY", "RESERVED", "ALLOCATED", "SHUTDOWN", "SCHEDULING")
	for _, s := range sets {
		desired := strconv.Itoa(*cmp.Or(s.Replicas, new(0)))
		if s.Deleting {
			desired = "deleting"
		}
		status := s.Status
		row(w, s.Name, desired, strconv.Itoa(status.Replicas), strconv.Itoa(status.ReadyReplicas), strconv.Itoa(status.ReservedReplicas),
			strconv.Itoa(status.AllocatedReplicas), strconv.Itoa(status.ShutdownReplicas), string(s.Scheduling))
	}
}

func printServers(w io.Writer, servers []api.Server) {
	row(w, "SET", "NAME", "STATE", "NODE", "ADDRESS", "PORTS", "AGE", "LABELS")
	for _, s := range servers {
		row(w, s.Set, s.Name, string(s.State), cmp.Or(s.Node, absent), cmp.Or(s.Address, absent),
			portsCell(s.Ports), ageCell(s.CreatedAt), labelsCell(s.Labels))
	}
}

// printCounters prints a server's players, counters and lists, if it has any.
func printCounters(w io.Writer, s api.Server) {
	if s.Players == nil && len(s.Counters)+len(s.Lists) == 0 {
		return
	}
	printCounter := func(name string, c api.Counter, values []string) {
		row(w, name, fmt.Sprintf("%d/%d", c.Count, c.Capacity), cmp.Or(strings.Join(values, ","), absent))
	}
	row(w)
	row(w, "KEY", "COUNT", "VALUES")
	if s.Players != nil {
		printCounter("players", *s.Players, nil)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Counters)) {
		printCounter("counters."+key, s.Counters[key], nil)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Lists)) {
		printCounter("lists."+key, s.Lists[key].Counter(), s.Lists[key].Values)
	}
}

func printAutoscalers(w io.Writer, autoscalers []api.Autoscaler) {
	row(w, "NAME", "POLICY", "STATE", "CURRENT", "DESIRED", "SCALED")
	for _, a := range autoscalers {
		state := "unable"
		if a.Status.ScalingLimited {
			state = "limited"
		} else if a.Status.AbleToScale {
			state = "able"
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
