package api

import (
	"cmp"
	"slices"
	"strings"
)

// Limits on teams.
const (
	MaxTeams = 1000
	// MaxTeamNames bounds Team.Names.
	MaxTeamNames = 256
	// DefaultMaxPorts is the MaxPorts of a team that gives none.
	DefaultMaxPorts = 100_000
)

// maxQuota is more than a cluster can hold. Sums of it do not overflow.
const maxQuota = 1_000_000_000

// Team keeps its tokens from changing the leases, ports and objects of others.
type Team struct {
	Name string `json:"name"`
	// Ranges are those that it may take ports from.
	Ranges []string `json:"ranges,omitempty"`
	// Names are those of its sets, autoscalers, placements and services. Each is exact, or ends in "*".
	Names []string `json:"names,omitempty"`
	// PortsPerNode, if given, is the most port numbers that it may hold on a node.
	PortsPerNode *int `json:"portsPerNode,omitzero"`
	// MaxPorts is the most that it may hold on all nodes. It defaults to DefaultMaxPorts.
	MaxPorts *int `json:"maxPorts,omitzero"`

	// The rest is read-only.

	Status TeamStatus `json:"status"`
	// Version differs after every change but one to the status.
	Version string `json:"version,omitzero"`
}

// TeamStatus is what a team holds.
type TeamStatus struct {
	Leases int `json:"leases"`
	// Ports is what counts against MaxPorts.
	Ports int `json:"ports"`
}

// Normalize checks the team, fills in its defaults, and clears what is read-only.
func (t *Team) Normalize() error {
	t.Status, t.Version = TeamStatus{}, ""
	t.MaxPorts = cmp.Or(t.MaxPorts, new(DefaultMaxPorts))
	var nameErr, rangesErr, namesErr *Error
	t.Name, nameErr = normalizeName("name", t.Name)
	t.Ranges, rangesErr = normalizeDistinct("ranges", t.Ranges, MaxRanges, normalizeName)
	t.Names, namesErr = normalizeDistinct("names", t.Names, MaxTeamNames, normalizePattern)
	return orNil(nameErr, rangesErr, namesErr, checkQuota("portsPerNode", t.PortsPerNode), checkQuota("maxPorts", t.MaxPorts))
}

func checkQuota(field string, quota *int) *Error {
	if quota == nil {
		return nil
	}
	return checkBetween(field, *quota, 0, maxQuota)
}

// normalizeDistinct normalizes each entry of a list, and drops the repeats.
func normalizeDistinct(field string, list []string, limit int, normalize func(field, text string) (string, *Error)) ([]string, *Error) {
	if len(list) > limit {
		return nil, Invalidf(field, "has more than %d entries", limit)
	}
	var distinct []string
	for i, text := range list {
		normalized, err := normalize(field, text)
		if err != nil {
			return nil, err.at(i)
		}
		if !slices.Contains(distinct, normalized) {
			distinct = append(distinct, normalized)
		}
	}
	return distinct, nil
}

func normalizePattern(field, pattern string) (string, *Error) {
	example := pattern
	if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
		example = prefix + "a"
	}
	if _, err := normalizeName(field, example); err != nil {
		return "", Invalidf(field, `%.256q must be a name, or the start of one followed by "*", such as "ci-*"`, pattern)
	}
	return strings.ToLower(pattern), nil
}

// NameMatches reports whether a name matches an entry of a team's Names.
func NameMatches(pattern, name string) bool {
	if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
		return strings.HasPrefix(name, prefix)
	}
	return pattern == name
}

// matchesAny is NameMatches for patterns that have commas between them.
func matchesAny(patterns, name string) bool {
	for pattern := range strings.SplitSeq(patterns, ",") {
		if pattern != "" && NameMatches(pattern, name) {
			return true
		}
	}
	return false
}

// Owns reports whether a set, autoscaler, placement or service of that name is the team's.
func (t *Team) Owns(name string) bool {
	return slices.ContainsFunc(t.Names, func(pattern string) bool { return NameMatches(pattern, name) })
}
