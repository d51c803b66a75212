package api

import "time"

// Duration is a [time.Duration] that JSON spells as Go does: "30s". In a
// request, zero stands for an absent one.
type Duration time.Duration

// Limits on durations.
const (
	MinTTL  = Duration(time.Second)
	MaxWait = Duration(5 * time.Minute)
	// minHeartbeatTTL is the shortest tick of a shard's clock.
	minHeartbeatTTL = Duration(100 * time.Millisecond)
	// maxTimer keeps deadlines far from overflowing.
	maxTimer = Duration(10 * 365 * 24 * time.Hour)
)

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// check accepts a duration that is absent, or within the bounds.
func (d Duration) check(field string, least, most Duration) *Error {
	if d != 0 && (d < least || d > most) {
		return Invalidf(field, "must be from %v to %v", least, most)
	}
	return nil
}
