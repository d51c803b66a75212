package raftfsm

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// nodeSpec is what a user has said of a node. It is replaced whole and never
// changed, so Views share it.
type nodeSpec struct {
	api.Node
	virtual  bool
	reserved []bitmap.Span
	// parsed is nil unless it has Ranges or Resources.
	parsed  *parsedSpec
	encoded string
}

// parsedSpec has, as numbers, the fields that most nodes lack.
type parsedSpec struct {
	overrides map[string][]bitmap.Span // by range
	amounts   api.Amounts
}

// appendNodeSpec appends a normalized node, without its name, as one wire string.
func appendNodeSpec(dst []byte, n *api.Node, virtual bool) []byte {
	start := len(dst)
	dst = wire.AppendString(dst, n.Address)
	dst = packed.AppendLabels(dst, n.Labels)
	for _, flag := range []bool{virtual, n.Ready != nil && *n.Ready, n.Cordoned, n.Draining, n.ExcludeFromBalancers} {
		dst = wire.AppendBool(dst, flag)
	}
	dst = wire.AppendDuration(dst, n.HeartbeatTTL)
	if dst = wire.AppendBool(dst, n.Capacity != nil); n.Capacity != nil {
		dst = wire.AppendInt(dst, *n.Capacity)
	}
	dst = appendPortList(dst, n.Reserved)

	dst = wire.AppendInt(dst, len(n.Ranges))
	for _, name := range slices.Sorted(maps.Keys(n.Ranges)) {
		dst = appendPortList(wire.AppendString(dst, name), n.Ranges[name])
	}
	dst = wire.AppendInt(wire.AppendBool(dst, n.Sets != nil), len(n.Sets))
	for _, name := range slices.Sorted(maps.Keys(n.Sets)) {
		dst = wire.AppendBool(wire.AppendString(dst, name), n.Sets[name])
	}
	if n.Resources != (api.Resources{}) {
		// The numbers are stored too, so that apply does not depend on how a quantity is parsed.
		dst = wire.AppendString(wire.AppendString(dst, n.Resources.CPU), n.Resources.Memory)
		dst = packed.AppendAmounts(dst, n.Resources.Amounts())
	}
	return wire.Enclose(dst, start)
}

func appendPortList(dst []byte, text string) []byte {
	list, err := api.ParsePortList(text)
	if err != nil {
		return wire.AppendInt(dst, -1) // which no reader accepts
	}
	return appendSpans(dst, spansOf(list))
}

// maxSpecEntries bounds what a damaged count can make a reader loop over.
const maxSpecEntries = 1 << 16

func readNodeSpec(outer *wire.Reader) *nodeSpec {
	spec := &nodeSpec{encoded: strings.Clone(outer.Text())}
	r := wire.NewReader(spec.encoded)
	spec.Address, spec.Labels = r.Text(), packed.Labels(r.Text()).Unpack()
	spec.virtual, spec.Ready = r.Bool(), new(r.Bool())
	spec.Cordoned, spec.Draining, spec.ExcludeFromBalancers = r.Bool(), r.Bool(), r.Bool()
	spec.HeartbeatTTL = api.Duration(r.Duration())
	if r.Bool() {
		spec.Capacity = new(r.Int(math.MaxInt))
	}
	spec.reserved = readSpans(&r)
	spec.Reserved = portListOf(spec.reserved).String()

	for range r.Int(maxSpecEntries) {
		if spec.Ranges == nil {
			spec.Ranges, spec.parsed = map[string]string{}, &parsedSpec{overrides: map[string][]bitmap.Span{}}
		}
		name, spans := r.Text(), readSpans(&r)
		spec.Ranges[name], spec.parsed.overrides[name] = portListOf(spans).String(), spans
	}
	if r.Bool() {
		spec.Sets = map[string]bool{}
	}
	for range r.Int(maxSpecEntries) {
		if name, member := r.Text(), r.Bool(); spec.Sets != nil {
			spec.Sets[name] = member
		}
	}
	if r.More() {
		spec.Resources = api.Resources{CPU: api.Quantity(r.Text()), Memory: api.Quantity(r.Text())}
		spec.parsed = cmp.Or(spec.parsed, new(parsedSpec))
		spec.parsed.amounts = packed.ReadAmounts(&r)
	}
	if r.More() {
		spec.Team = r.Text()
	}
	if r.Close() != nil {
		outer.Fail()
	}
	return spec
}

// keptFor returns a spec that has no team, for a team or for none. The node of a team has no resources.
func (s *nodeSpec) keptFor(team string) *nodeSpec {
	if team == "" {
		return s
	}
	noResources := packed.AppendAmounts(wire.AppendString(wire.AppendString(nil, ""), ""), api.Amounts{})
	r := wire.NewReader(string(wire.AppendString(nil, s.encoded+string(wire.AppendString(noResources, team)))))
	return readNodeSpec(&r)
}

// virtualSpec returns the spec of a node that stands for a missing machine with the given labels.
func virtualSpec(selector api.Labels) *nodeSpec {
	r := wire.NewReader(string(appendNodeSpec(nil, &api.Node{Labels: selector}, true)))
	return readNodeSpec(&r)
}

// spansOf returns the ports of a range on this node.
func (n *node) spansOf(r *portRange) []bitmap.Span {
	if n.spec != nil && n.spec.parsed != nil {
		if spans, replaced := n.spec.parsed.overrides[r.name]; replaced {
			return spans
		}
	}
	return r.spans
}
