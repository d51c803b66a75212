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

func printServers(w io.Writer, servers []api.Server) {
	revised := slices.ContainsFunc(servers, func(s api.Server) bool { return s.Revision > 1 || s.Build != "" })
	printTable(w, servers,
		always("SET", func(s api.Server) string { return s.Set }),
		always("NAME", func(s api.Server) string { return s.Name }),
		always("STATE", func(s api.Server) string { return string(s.State) }),
		always("NODE", func(s api.Server) string { return s.Node }),
		always("ADDRESS", func(s api.Server) string { return s.Address }),
		always("PORTS", func(s api.Server) string { return portsCell(s.Ports) }),
		always("AGE", func(s api.Server) string { return ageCell(s.CreatedAt) }),
		ifAny("PLAYERS", func(s api.Server) string { return counterCell(playersOf(s)) }),
		ifAny("REVISION", func(s api.Server) string { return onlyIf(revised, strconv.Itoa(s.Revision)) }),
		ifAny("BUILD", func(s api.Server) string { return s.Build }),
		ifAny("REASON", func(s api.Server) string { return string(s.Reason) }),
		always("LABELS", func(s api.Server) string { return labelsCell(s.Labels) }))
}

// playersKey names the list or counter in which games for Agones keep their players.
const playersKey = "players"

// playersOf returns a server's players, however it counts them, or nil.
func playersOf(s api.Server) *api.Counter {
	list, isListed := s.Lists[playersKey]
	counter, isCounted := s.Counters[playersKey]
	switch {
	case s.Players != nil:
		return s.Players
	case isListed:
		return new(list.Counter())
	case isCounted:
		return &counter
	default:
		return nil
	}
}

func counterCell(c *api.Counter) string {
	if c == nil {
		return absent
	}
	return fmt.Sprintf("%d/%d", c.Count, c.Capacity)
}

// printServer prints all that is known of one server.
func printServer(w io.Writer, s api.Server) {
	printServers(w, []api.Server{s})
	printCounters(w, s)
	printFacts(w, s)
	if s.Output == "" {
		return
	}
	row(w)
	row(w, "Its last output:")
	for _, line := range outputLines(s.Output, "  ") {
		row(w, line)
	}
}

func outputLines(output, indent string) (lines []string) {
	for line := range strings.Lines(output) {
		lines = append(lines, indent+strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  "))
	}
	return lines
}

// printCounters prints a server's players, counters and lists, if it has any.
func printCounters(w io.Writer, s api.Server) {
	if s.Players == nil && len(s.Counters)+len(s.Lists) == 0 {
		return
	}
	printCounter := func(name string, c api.Counter, values []string) {
		row(w, name, counterCell(&c), cmp.Or(strings.Join(values, ","), absent))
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

// printFacts prints a server's claim and annotations, and how it ended.
func printFacts(w io.Writer, s api.Server) {
	var facts [][]string
	if s.Claim != nil {
		facts = append(facts, []string{"Claim:", cmp.Or(s.Claim.ID, "without an id") + ", at " + s.Claim.At.Format(time.RFC3339)})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Annotations)) {
		facts = append(facts, []string{"Annotation:", key + "=" + s.Annotations[key]})
	}
	if s.Message != "" {
		facts = append(facts, []string{"Message:", s.Message})
	}
	if s.ExitCode != nil {
		facts = append(facts, []string{"Exit code:", strconv.Itoa(*s.ExitCode)})
	}
	if !s.RemovedAt.IsZero() {
		facts = append(facts, []string{"Removed:", s.RemovedAt.Format(time.RFC3339)})
	}
	if len(facts) > 0 {
		row(w)
	}
	for _, fact := range facts {
		row(w, fact...)
	}
}
