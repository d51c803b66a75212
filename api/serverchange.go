package api

import (
	"cmp"
	"maps"
	"math"
	"strings"
)

const (
	// MaxOutputBytes is how much of its output a server keeps. Of a longer one, it keeps the end.
	MaxOutputBytes = 2 << 10
	// MaxMessageBytes bounds the texts of a report.
	MaxMessageBytes = 1 << 10

	maxServerAnnotationBytes = 64 << 10
)

// ServerChange is the body of POST /v1/sets/{set}/servers/{name}. It is made whole or not at all.
type ServerChange struct {
	// IfVersion, if given, is the version that the server must have. It makes an
	// increment safe to repeat, and is required to leave Allocated for Ready or Reserved.
	IfVersion string `json:"ifVersion,omitzero"`
	// Sequence, if given, numbers the changes of the one program that reports for the server, such as
	// its agent for the SDK. A change whose number is not above the server's does nothing, and succeeds.
	Sequence uint64      `json:"sequence,omitzero"`
	State    ServerState `json:"state,omitzero"`
	// ReserveFor goes with the state Reserved, and returns the server to Ready after that long.
	ReserveFor Duration `json:"reserveFor,omitzero"`
	// Labels and Annotations are added to the server's, or replace their values.
	Labels      Labels            `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// RemoveLabels and RemoveAnnotations name keys to remove first. In JSON, a value of null above does the same.
	RemoveLabels      []string `json:"removeLabels,omitempty"`
	RemoveAnnotations []string `json:"removeAnnotations,omitempty"`

	Players  *PlayersChange           `json:"players,omitzero"`
	Counters map[string]CounterChange `json:"counters,omitempty"`
	Lists    map[string]ListChange    `json:"lists,omitempty"`

	// These four go with a state that ends the server, or to a server that has ended. Each stays as it was first given.

	Reason   ServerReason `json:"reason,omitzero"`
	Message  string       `json:"message,omitzero"`
	ExitCode *int         `json:"exitCode,omitzero"`
	Output   string       `json:"output,omitzero"`

	// Uptime is how long the process has run, or ran. Without it, portd counts from when the server got its node.
	Uptime Duration `json:"uptime,omitzero"`
	// LimitsNotEnforced says why the process runs without the limits of its template.
	LimitsNotEnforced string `json:"limitsNotEnforced,omitzero"`
}

// Normalize checks the change.
func (c *ServerChange) Normalize() error {
	var stateErr, reserveErr *Error
	if c.State != "" {
		c.State, stateErr = normalizeEnum("state", c.State, ServerStates()[2:]...)
	}
	if c.ReserveFor != 0 && c.State != ServerReserved {
		reserveErr = Invalidf("reserveFor", `goes only with "state":"Reserved"`)
	}
	return orNil(stateErr, reserveErr, c.ReserveFor.check("reserveFor", 0, maxTimer),
		c.Labels.check("labels"), checkAnnotations(c.Annotations, maxServerAnnotationBytes),
		checkValues("removeLabels", c.RemoveLabels), checkValues("removeAnnotations", c.RemoveAnnotations), c.Players.normalize().within("players"),
		normalizeKeyed("counters", c.Counters, (*CounterChange).normalize), normalizeKeyed("lists", c.Lists, (*ListChange).normalize),
		c.normalizeEnd(), c.Uptime.check("uptime", 0, maxTimer), checkLength("limitsNotEnforced", c.LimitsNotEnforced, MaxMessageBytes))
}

// ExplainsEnd reports whether the change has any of the fields that say why a server ended.
func (c *ServerChange) ExplainsEnd() bool {
	return c.Reason != "" || c.Message != "" || c.ExitCode != nil || c.Output != ""
}

func (c *ServerChange) normalizeEnd() (err *Error) {
	if c.ExplainsEnd() && c.State.Serving() {
		return Invalidf("state", "is %s, but reason, message, exitCode and output go only with Error, Unhealthy or Shutdown", c.State)
	}
	if c.Reason != "" {
		c.Reason, err = normalizeEnum("reason", c.Reason, EndReasons()...)
	}
	if len(c.Output) > MaxOutputBytes {
		c.Output = strings.Clone(strings.ToValidUTF8(c.Output[len(c.Output)-MaxOutputBytes:], ""))
	}
	return cmp.Or(err, checkLength("message", c.Message, MaxMessageBytes), checkOptional("exitCode", c.ExitCode, math.MinInt32, math.MaxInt32))
}

// Edit returns the server with the labels, annotations, players, counters and lists of a
// normalized change. A counter or list that it lacks starts empty, with DefaultCapacity.
// What does not fit whole is an [ErrConflict]. The maps of s stay as they are.
func (s Server) Edit(change *ServerChange) (Server, error) {
	var labelsErr, annotationsErr, playersErr, countersErr, listsErr *Error
	s.Labels = editText(s.Labels, change.RemoveLabels, change.Labels)
	if len(change.Labels) > 0 {
		labelsErr = s.Labels.check("labels")
	}
	s.Annotations = editText(s.Annotations, change.RemoveAnnotations, change.Annotations)
	if len(change.Annotations) > 0 {
		annotationsErr = checkAnnotations(s.Annotations, maxServerAnnotationBytes)
	}
	if p := change.Players; p != nil {
		var players Counter
		players, playersErr = cmp.Or(s.Players, &Counter{Capacity: DefaultCapacity}).edit(CounterChange{Count: p.Count, Capacity: p.Capacity})
		s.Players = &players
	}
	s.Counters, countersErr = editKeyed("counters", s.Counters, change.Counters, Counter{Capacity: DefaultCapacity}, Counter.edit)
	s.Lists, listsErr = editKeyed("lists", s.Lists, change.Lists, ValueList{Capacity: DefaultCapacity}, ValueList.edit)
	if len(change.Lists) > 0 {
		listsErr = cmp.Or(listsErr, checkListBytes(s.Lists))
	}
	return s, orNil(labelsErr, annotationsErr, playersErr.within("players"), countersErr, listsErr)
}

// editText returns a copy of entries with the changes made, or entries itself if there are none.
func editText[M ~map[string]string](entries M, remove []string, set M) M {
	if len(remove)+len(set) == 0 {
		return entries
	}
	edited := make(M, len(entries)+len(set))
	maps.Copy(edited, entries)
	for _, key := range remove {
		delete(edited, key)
	}
	maps.Copy(edited, set)
	if len(edited) == 0 {
		return nil
	}
	return edited
}
