package ports

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// addressed is the holdings of a node that have a hostIP.
type addressed struct {
	byAddress btree.Map[string, *address]
	// someAddress is the union of all addresses, so that a holding on every
	// address is checked in one step, however many addresses there are.
	someAddress layers
	// covers counts, for each layer, the holdings behind the bits of someAddress.
	covers [layerCount]*cover
}

// address is the holdings on one hostIP. It lists them, so that a block costs
// no more memory than one port.
type address struct {
	// spans has the holdings of each layer, in order.
	spans [layerCount][]bitmap.Span
	// dense repeats them as bitsets while they are too many for a pick to walk. Otherwise it is nil.
	dense *layers
}

// An address gains its bitsets above denseAbove holdings, and drops them at
// sparseAt. The gap keeps one lease that comes and goes from rebuilding them.
const (
	denseAbove = 64
	sparseAt   = 32
)

// find returns nil if nothing is held on hostIP. a may be nil.
func (a *addressed) find(hostIP string) *address {
	if a == nil || hostIP == "" {
		return nil
	}
	held, _ := a.byAddress.Get(hostIP)
	return held
}

// add enters an entry that conflicts with no holding.
func (a *addressed) add(p *api.Port) {
	held, span := a.find(p.HostIP), SpanOf(p)
	if held == nil {
		held = new(address)
		a.byAddress.Set(strings.Clone(p.HostIP), held)
	}
	first, end := layersOf(p.Protocol)
	for layer := first; layer < end; layer++ {
		held.spans[layer] = slices.Insert(held.spans[layer], held.indexFrom(layer, span.First), span)
		if held.dense != nil {
			held.dense[layer].Add(span)
		}
		if !a.covers[layer].hasBlockOver(allPorts, span) {
			a.someAddress[layer].Add(span)
		}
		a.covers[layer] = a.covers[layer].count(allPorts, span, +1)
	}
	if held.dense == nil && held.len() > denseAbove {
		held.dense = held.bitsets()
	}
}

// remove undoes add.
func (a *addressed) remove(p *api.Port) {
	held, span := a.find(p.HostIP), SpanOf(p)
	first, end := layersOf(p.Protocol)
	for layer := first; layer < end; layer++ {
		i := held.indexFrom(layer, span.First)
		held.spans[layer] = slices.Delete(held.spans[layer], i, i+1)
		if held.dense != nil {
			held.dense[layer].Release(span)
		}
		a.covers[layer] = a.covers[layer].count(allPorts, span, -1)
		a.covers[layer].releaseUncovered(allPorts, span, &a.someAddress[layer])
	}
	switch {
	case held.len() == 0:
		a.byAddress.Delete(p.HostIP)
	case held.dense != nil && held.len() <= sparseAt:
		held.dense = nil
		for layer, spans := range held.spans {
			held.spans[layer] = append([]bitmap.Span(nil), spans...) // drops the spare capacity
		}
	}
}

func (a *address) len() int { return len(a.spans[0]) + len(a.spans[1]) + len(a.spans[2]) }

// indexFrom returns the index of a layer's first holding that ends at port or later.
func (a *address) indexFrom(layer int, port uint16) int {
	i, _ := slices.BinarySearchFunc(a.spans[layer], port, func(s bitmap.Span, port uint16) int { return cmp.Compare(s.Last, port) })
	return i
}

// firstHeld returns a port of an entry that is held in its protocol. a may be nil.
func (a *address) firstHeld(p *api.Port) (port uint16, held bool) {
	span := SpanOf(p)
	first, end := layersOf(p.Protocol)
	for layer := first; a != nil && layer < end; layer++ {
		if i := a.indexFrom(layer, span.First); i < len(a.spans[layer]) && a.spans[layer][i].First <= span.Last {
			return max(a.spans[layer][i].First, span.First), true
		}
	}
	return 0, false
}

// exclude keeps a search for free ports off the holdings of the layers
// first..end-1: it adds to the sets to avoid, or returns a copy of spans without them. a may be nil.
func (a *address) exclude(first, end int, spans []bitmap.Span, avoid []*bitmap.Set) ([]bitmap.Span, []*bitmap.Set) {
	switch {
	case a == nil:
	case a.dense != nil:
		avoid = a.dense.appendTo(avoid, first, end)
	default:
		spans = slices.Clone(spans)
		for _, layer := range a.spans[first:end] {
			for _, held := range layer {
				spans = bitmap.Cut(spans, held)
			}
		}
	}
	return spans, avoid
}

func (a *address) bitsets() *layers {
	sets := new(layers)
	for layer, spans := range a.spans {
		for _, span := range spans {
			sets[layer].Add(span)
		}
	}
	return sets
}

// equal also checks the bitsets of both against their lists.
func (a *address) equal(other *address) bool {
	isSound := func(a *address) bool { return a.dense == nil || a.dense.equal(a.bitsets()) }
	return slices.EqualFunc(a.spans[:], other.spans[:], slices.Equal) && isSound(a) && isSound(other)
}

// equal treats nil as empty.
func (a *addressed) equal(other *addressed) bool {
	if a == nil {
		a = new(addressed)
	}
	if other == nil {
		other = new(addressed)
	}
	return a.someAddress.equal(&other.someAddress) &&
		slices.EqualFunc(a.covers[:], other.covers[:], (*cover).equal) &&
		slices.Equal(a.byAddress.Keys(), other.byAddress.Keys()) &&
		slices.EqualFunc(a.byAddress.Values(), other.byAddress.Values(), (*address).equal)
}
