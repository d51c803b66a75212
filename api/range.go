package api

// The ranges that a new cluster has.
const (
	// DefaultRange serves the picks that name no range.
	DefaultRange  = "default"
	ServicesRange = "services"
)

// MaxRanges is the most ranges that a cluster holds.
const MaxRanges = 1000

// Range is a named list of ports that picks come from.
type Range struct {
	Name string `json:"name"`
	// Ports is a port list, such as "20000-20999,21500-21599".
	Ports string `json:"ports"`
	// Cooldown is how long picks skip a port of the range after its lease has ended.
	Cooldown Duration `json:"cooldown,omitzero"`
	// Version is read-only. It differs after every change.
	Version string `json:"version,omitzero"`
}

// Normalize checks the range and makes its name and port list canonical.
func (r *Range) Normalize() error {
	var err *Error
	if r.Name, err = normalizeName("name", r.Name); err != nil {
		return err
	}
	if r.Ports, err = normalizePortList("ports", r.Ports); err != nil {
		return err
	}
	if r.Ports == "" {
		return Invalidf("ports", `is required: a port list such as "7000-8000"`)
	}
	return orNil(r.Cooldown.check("cooldown", 0, maxTimer))
}
