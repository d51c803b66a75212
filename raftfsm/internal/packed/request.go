// Package packed keeps a lease in one immutable string. The same bytes serve
// the live state, snapshots and results, so a lease costs one small allocation
// that the collector never scans, and sharing it needs no lock and no copy.
package packed

import (
	"iter"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Request is the port entries of an allocate, without picked numbers. Equal
// normalized requests have equal bytes.
type Request string

// The stored number of a policy or protocol is its place in these lists.
var (
	policies  = []api.PortPolicy{api.Dynamic, api.Passthrough, api.Static, api.None}
	protocols = []api.Protocol{api.TCP, api.UDP, api.SCTP, api.TCPUDP}
)

// AppendRequest appends normalized entries as one wire string.
func AppendRequest(dst []byte, ports []api.Port) []byte {
	start := len(dst)
	for i := range ports {
		p := &ports[i]
		dst = wire.AppendInt(dst, slices.Index(policies, p.PortPolicy))
		dst = wire.AppendInt(dst, slices.Index(protocols, p.Protocol))
		dst = wire.AppendString(dst, p.Name)
		if p.PortPolicy.Picks() && p.Range == api.DefaultRange {
			dst = wire.AppendString(dst, "")
		} else {
			dst = wire.AppendString(dst, p.Range)
		}
		dst = wire.AppendString(dst, p.HostIP)
		dst = wire.AppendInt(dst, p.HostPort)
		dst = wire.AppendInt(dst, p.ContainerPort)
		dst = wire.AppendInt(dst, p.Count)
		dst = wire.AppendInt(dst, p.Align)
	}
	return wire.Enclose(dst, start)
}

// RequestOf returns the request that entries answer, whose picks have their numbers.
func RequestOf(resolved []api.Port) Request {
	entries := slices.Clone(resolved)
	for i := range entries {
		if p := &entries[i]; p.PortPolicy.Picks() {
			p.HostPort = 0
		}
	}
	r := wire.NewReader(string(AppendRequest(nil, entries)))
	return Request(r.Text())
}

// Unpack appends the entries to dst. It refuses whatever the allocator could
// not act on safely, and leaves finer judgement to package api, whose rules
// may change between versions.
func (q Request) Unpack(dst []api.Port) ([]api.Port, error) {
	r := wire.NewReader(q)
	for n := 1; r.More(); n++ {
		p := api.Port{
			PortPolicy:    policies[r.Int(len(policies)-1)],
			Protocol:      protocols[r.Int(len(protocols)-1)],
			Name:          r.Text(),
			Range:         r.Text(),
			HostIP:        r.Text(),
			HostPort:      r.Int(api.MaxPort),
			ContainerPort: r.Int(api.MaxPort),
			Count:         r.Int(api.MaxPort),
			Align:         r.Int(api.MaxPort),
		}
		if p.PortPolicy.Picks() && p.Range == "" {
			p.Range = api.DefaultRange
		}
		if n > api.MaxPorts || p.LastPort() > api.MaxPort || p.PortPolicy == api.Static && p.HostPort == 0 {
			r.Fail()
		}
		dst = append(dst, p)
	}
	return dst, r.Close()
}

// Labels is a lease's labels, in key order.
type Labels string

// AppendLabels appends labels as one wire string.
func AppendLabels(dst []byte, labels api.Labels) []byte {
	start := len(dst)
	if len(labels) > 0 {
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			dst = wire.AppendString(dst, key)
			dst = wire.AppendString(dst, labels[key])
		}
	}
	return wire.Enclose(dst, start)
}

// LabelsOf returns labels, packed.
func LabelsOf(labels api.Labels) Labels {
	r := wire.NewReader(string(AppendLabels(nil, labels)))
	return Labels(r.Text())
}

// Unpack returns the labels, or nil if there are none.
func (l Labels) Unpack() api.Labels {
	if l == "" {
		return nil
	}
	return maps.Collect(l.All())
}

// All yields the labels in key order.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for r := wire.NewReader(l); r.More(); {
			if !yield(r.Text(), r.Text()) {
				return
			}
		}
	}
}

// Match reports whether every pair of selector is among the labels.
func (l Labels) Match(selector api.Labels) bool {
	matched := 0
	for r := wire.NewReader(l); r.More() && matched < len(selector); {
		key, value := r.Text(), r.Text()
		if want, ok := selector[key]; ok && want == value {
			matched++
		}
	}
	return matched == len(selector)
}
