package ports

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// Holding is ports that one lease holds, in one protocol and on one address.
type Holding struct {
	Holder      string
	Protocol    api.Protocol
	HostIP      string
	First, Last int
}

var layerProtocols = [layerCount]api.Protocol{api.TCP, api.UDP, api.SCTP}

func (h Holding) span() bitmap.Span { return bitmap.Span{First: uint16(h.First), Last: uint16(h.Last)} }

func (h Holding) layer() int { return slices.Index(layerProtocols[:], h.Protocol) }

// isNamedBefore says which of two holdings a conflict with both names: the one in
// the first layer, then on the address that sorts first, then with the highest ports.
func (h Holding) isNamedBefore(other Holding) bool {
	return cmp.Or(cmp.Compare(h.layer(), other.layer()), cmp.Compare(h.HostIP, other.HostIP), cmp.Compare(other.First, h.First)) < 0
}

// Holders finds the lease behind a bit.
type Holders struct {
	// tree has all holdings, by protocol, address and port.
	tree *btree.BTreeG[Holding]
	// addressed has, for each layer, those with a hostIP again, by port.
	addressed [layerCount]*interval
}

// NewHolders returns an empty index.
func NewHolders() *Holders {
	return &Holders{tree: btree.NewBTreeGOptions(func(a, b Holding) bool {
		if a.Protocol != b.Protocol {
			return a.Protocol < b.Protocol
		}
		return cmp.Or(strings.Compare(a.HostIP, b.HostIP), cmp.Compare(a.First, b.First)) < 0
	}, btree.Options{NoLocks: true})}
}

// Add enters the entries of a lease. It keeps their strings.
func (h *Holders) Add(holder string, entries []api.Port) {
	EachHolding(holder, entries, func(held Holding) {
		h.tree.Set(held)
		if held.HostIP != "" {
			root := &h.addressed[held.layer()]
			*root = (*root).insert(&interval{hostIP: held.HostIP, span: held.span()})
		}
	})
}

// Remove undoes Add. h may be nil.
func (h *Holders) Remove(entries []api.Port) {
	if h == nil {
		return
	}
	EachHolding("", entries, func(held Holding) {
		h.tree.Delete(held)
		if held.HostIP != "" {
			root := &h.addressed[held.layer()]
			*root = (*root).remove(&interval{hostIP: held.HostIP, span: held.span()})
		}
	})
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

// Find returns a holding that conflicts with an entry. Of several it is the first by isNamedBefore.
func (h *Holders) Find(p *api.Port) (Holding, bool) {
	first, end := layersOf(p.Protocol)
	for layer := first; layer < end; layer++ {
		if held, found := h.findOn(layer, "", p); found {
			return held, true
		}
		hostIP := p.HostIP
		if hostIP == "" {
			search := addressSearch{span: SpanOf(p)}
			search.visit(h.addressed[layer])
			hostIP = search.found
		}
		if held, found := h.findOn(layer, hostIP, p); found {
			return held, true
		}
	}
	return Holding{}, false
}

// findOn looks at one address. Its holdings do not overlap, so only the last
// that starts within reach can meet the entry.
func (h *Holders) findOn(layer int, hostIP string, p *api.Port) (held Holding, found bool) {
	protocol := layerProtocols[layer]
	h.tree.Descend(Holding{Protocol: protocol, HostIP: hostIP, First: p.LastPort()}, func(last Holding) bool {
		held, found = last, last.Protocol == protocol && last.HostIP == hostIP && last.Last >= p.HostPort
		return false
	})
	return held, found
}

// FindAmong is [Holders.Find] without an index: it looks at the entries of every holder.
func FindAmong(holders iter.Seq2[string, []api.Port], p *api.Port) (best Holding, found bool) {
	first, end := layersOf(p.Protocol)
	consider := func(held Holding) {
		if !ShareAddress(held.HostIP, p.HostIP) || !held.span().Overlaps(SpanOf(p)) || held.layer() < first || held.layer() >= end {
			return
		}
		if !found || held.isNamedBefore(best) {
			best, found = held, true
		}
	}
	for holder, entries := range holders {
		EachHolding(holder, entries, consider)
	}
	return best, found
}
