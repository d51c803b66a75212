package ports

import (
	"cmp"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// Holding is ports that one lease holds, in one protocol and on one address.
type Holding struct {
	Holder      string
	Protocol    api.Protocol
	HostIP      string
	First, Last int
}

var layerProtocols = [len(layers{})]api.Protocol{api.TCP, api.UDP, api.SCTP}

// Holders finds the lease behind a bit.
type Holders struct {
	tree *btree.BTreeG[Holding]
}

// NewHolders returns an empty index.
func NewHolders() *Holders {
	return &Holders{btree.NewBTreeGOptions(func(a, b Holding) bool {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.HostIP, b.HostIP), cmp.Compare(a.First, b.First)) < 0
	}, btree.Options{NoLocks: true})}
}

// Add enters the entries of a lease. It keeps their strings.
func (h *Holders) Add(holder string, entries []api.Port) {
	EachHolding(holder, entries, func(held Holding) { h.tree.Set(held) })
}

// Remove undoes Add. h may be nil.
func (h *Holders) Remove(entries []api.Port) {
	if h != nil {
		EachHolding("", entries, func(held Holding) { h.tree.Delete(held) })
	}
}

// EachHolding visits what the entries of a lease hold.
func EachHolding(holder string, entries []api.Port, visit func(Holding)) {
	for _, p := range entries {
		first, end := layersOf(p.Protocol)
		for layer := first; layer < end && p.PortPolicy != api.None; layer++ {
			visit(Holding{holder, layerProtocols[layer], p.HostIP, p.HostPort, p.LastPort()})
		}
	}
}

// Find returns a holding that conflicts with an entry.
func (h *Holders) Find(p *api.Port) (Holding, bool) {
	first, end := layersOf(p.Protocol)
	for _, protocol := range layerProtocols[first:end] {
		for hostIP, more := "", true; more; hostIP, more = h.nextAddress(protocol, hostIP, p.HostIP) {
			// Holdings on one address do not overlap, so only the last that
			// starts within reach can meet the entry.
			held, found := nearest(h.tree.Descend, Holding{Protocol: protocol, HostIP: hostIP, First: p.LastPort()})
			if found && held.HostIP == hostIP && held.Last >= p.HostPort {
				return held, true
			}
		}
	}
	return Holding{}, false
}

// nextAddress steps through the addresses that overlap wanted, from every address on.
func (h *Holders) nextAddress(protocol api.Protocol, after, wanted string) (string, bool) {
	if wanted != "" {
		return wanted, after != wanted
	}
	held, found := nearest(h.tree.Ascend, Holding{Protocol: protocol, HostIP: after, First: api.MaxPort + 1})
	return held.HostIP, found
}

// nearest returns the first holding of a walk from pivot, if it is of pivot's protocol.
func nearest(walk func(Holding, func(Holding) bool), pivot Holding) (held Holding, found bool) {
	walk(pivot, func(h Holding) bool {
		held, found = h, h.Protocol == pivot.Protocol
		return false
	})
	return held, found
}
