package api

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
)

// Hidden stands for a value of env, or a server's output, that the caller's token may not see.
const Hidden = "(hidden)"

// maxEnvBytes bounds the names and values of a template's env together.
const maxEnvBytes = 64 << 10

// Neither a build nor an image can be an option or leave a directory, as each may be put in a command.
var (
	buildPattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
	imagePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/:@-]{0,511}$`)
	envNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,252}$`)
)

// Template is what a new server starts with.
type Template struct {
	Labels   Labels                     `json:"labels,omitempty"`
	Ports    []Port                     `json:"ports"`
	Players  *TemplatePlayers           `json:"players,omitzero"`
	Counters map[string]TemplateCounter `json:"counters,omitempty"`
	Lists    map[string]TemplateList    `json:"lists,omitempty"`

	// Annotations are like labels, but free text, and not selectable.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Build and Image fill {build} and {image} in the agent's command.
	Build string `json:"build,omitzero"`
	Image string `json:"image,omitzero"`
	// Env has variables, of which the agent passes those that its --pass-env allows.
	Env       map[string]string    `json:"env,omitempty"`
	Health    *Health              `json:"health,omitzero"`
	Resources ResourceRequirements `json:"resources,omitzero"`
}

// TemplatePlayers turns on the counting of players.
type TemplatePlayers struct {
	// InitialCapacity defaults to DefaultCapacity.
	InitialCapacity *int64 `json:"initialCapacity,omitzero"`
}

// TemplateCounter is a counter as it starts.
type TemplateCounter struct {
	Count int64 `json:"count"`
	// Capacity defaults to DefaultCapacity.
	Capacity *int64 `json:"capacity,omitzero"`
}

// TemplateList is a list as it starts.
type TemplateList struct {
	// Capacity defaults to DefaultCapacity. Its limit is the member's --max-list-capacity.
	Capacity *int64   `json:"capacity,omitzero"`
	Values   []string `json:"values"`
}

func (t *Template) normalize() *Error {
	if t == nil {
		return nil
	}
	if t.Ports == nil {
		t.Ports = []Port{}
	}
	var playersErr, sizeErr *Error
	if t.Players != nil {
		t.Players.InitialCapacity = cmp.Or(t.Players.InitialCapacity, new(int64(DefaultCapacity)))
		playersErr = checkOptional("players.initialCapacity", t.Players.InitialCapacity, 0, math.MaxInt64)
	}
	bytes := 0
	for _, list := range t.Lists {
		bytes += valueBytes(list.Values)
	}
	if bytes > MaxListBytes {
		sizeErr = Invalidf("lists", "hold %d bytes of values; the limit is %d", bytes, MaxListBytes)
	}
	return cmp.Or(t.Labels.check("labels"), normalizePorts(t.Ports), playersErr,
		normalizeKeyed("counters", t.Counters, (*TemplateCounter).normalize), sizeErr, normalizeKeyed("lists", t.Lists, (*TemplateList).normalize),
		checkAnnotations(t.Annotations, maxServerAnnotationBytes), t.checkProgram(), checkEnv(t.Env),
		t.Health.normalize(t.Ports).within("health"), t.Resources.normalize().within("resources"))
}

func (c *TemplateCounter) normalize() *Error {
	c.Capacity = cmp.Or(c.Capacity, new(int64(DefaultCapacity)))
	return cmp.Or(checkOptional("capacity", c.Capacity, 0, math.MaxInt64), checkCount(c.Count, *c.Capacity))
}

func (l *TemplateList) normalize() *Error {
	l.Capacity = cmp.Or(l.Capacity, new(int64(DefaultCapacity)))
	if err := cmp.Or(checkOptional("capacity", l.Capacity, 0, math.MaxInt64), checkValues("values", l.Values)); err != nil {
		return err
	}
	if l.Values = appendNew([]string{}, l.Values); int64(len(l.Values)) > *l.Capacity {
		return Invalidf("values", "are %d, more than the capacity of %d", len(l.Values), *l.Capacity)
	}
	return nil
}

// CheckListCapacities is [CheckListCapacity] for the lists of a normalized template. A list may keep the
// capacity that it has in the present template, which a member with a higher limit took. Either template may be nil.
func (t *Template) CheckListCapacities(present *Template, limit int64) error {
	wanted, had := cmp.Or(t, &Template{}).Lists, cmp.Or(present, &Template{}).Lists
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		capacity := *wanted[key].Capacity
		if before := had[key].Capacity; before != nil && *before == capacity {
			continue
		}
		if err := CheckListCapacity("template.lists."+key+".capacity", capacity, limit); err != nil {
			return err
		}
	}
	return nil
}

// IsBuild reports whether text can be a template's build.
func IsBuild(text string) bool { return buildPattern.MatchString(text) }

func (t *Template) checkProgram() *Error {
	switch {
	case t.Build != "" && !IsBuild(t.Build):
		return Invalidf("build", "%.256q must be 1 to 128 of A-Z, a-z, 0-9, '.', '_' and '-', and start with a letter or digit", t.Build)
	case t.Image != "" && !imagePattern.MatchString(t.Image):
		return Invalidf("image", "%.600q must be 1 to 512 of A-Z, a-z, 0-9, '.', '_', '-', '/', ':' and '@', and start with a letter or digit", t.Image)
	case slices.Contains(strings.Split(t.Image, "/"), ".."):
		return Invalidf("image", `%q must not have ".." as a part of its path`, t.Image)
	default:
		return nil
	}
}

func checkEnv(env map[string]string) *Error {
	if len(env) > MaxKeys {
		return Invalidf("env", "has more than %d entries", MaxKeys)
	}
	bytes := 0
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := env[name]
		bytes += len(name) + len(value)
		switch {
		case !envNamePattern.MatchString(name):
			return Invalidf("env", "has the name %.256q; a name consists of letters, digits, '_', '.' and '-', and starts with a letter or '_'", name)
		case value == Hidden:
			return Invalidf("env."+name, "is %s, which stands for a value that a token may not read; give the real value", Hidden)
		case strings.Contains(value, "\x00"):
			return Invalidf("env."+name, "has a NUL character, which no variable can hold")
		case bytes > maxEnvBytes:
			return Invalidf("env", "is over the limit of %d KiB in all", maxEnvBytes>>10)
		}
	}
	return nil
}
