package ports

import (
	"maps"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// addressed is the holdings of a node that have a hostIP.
type addressed struct {
	byAddress map[string]*address
	// someAddress is the union of all addresses, so that a holding on every
	// address is checked in one step, however many addresses there are.
	someAddress layers
	// sharers counts the addresses behind each bit of someAddress.
	sharers map[groupKey]*group
}

type address struct {
	layers   layers
	holdings int
}

const groupSize = 64

// group is the counts of groupSize neighbouring ports in one layer.
type group [groupSize]uint32

type groupKey struct{ layer, index int }

// layersOf returns nil if nothing is held on hostIP. a may be nil.
func (a *addressed) layersOf(hostIP string) *layers {
	if a == nil || a.byAddress[hostIP] == nil {
		return nil
	}
	return &a.byAddress[hostIP].layers
}

// open returns the layers of hostIP, and creates them if need be.
func (t *Table) open(hostIP string) *layers {
	if hostIP == "" {
		return &t.everyAddress
	}
	a := t.addressed.Load()
	if a == nil {
		a = &addressed{byAddress: map[string]*address{}, sharers: map[groupKey]*group{}}
		t.addressed.Store(a)
	}
	if a.byAddress[hostIP] == nil {
		a.byAddress[strings.Clone(hostIP)] = new(address)
	}
	return a.layersOf(hostIP)
}

func (a *addressed) dropIfUnused(hostIP string) {
	if hostIP != "" && a.byAddress[hostIP].holdings == 0 {
		delete(a.byAddress, hostIP)
	}
}

// noteAddress enters a new holding into the union, if it has a hostIP.
func (t *Table) noteAddress(p *api.Port) {
	if p.HostIP == "" {
		return
	}
	a := t.addressed.Load()
	a.byAddress[p.HostIP].holdings++
	a.eachGroup(p, func(layer int, counts *group, span bitmap.Span) {
		a.someAddress[layer].Add(span)
		for port := int(span.First); port <= int(span.Last); port++ {
			counts[port%groupSize]++
		}
	})
}

// remove undoes noteAddress.
func (a *addressed) remove(p *api.Port) {
	a.eachGroup(p, func(layer int, counts *group, span bitmap.Span) {
		for port := int(span.First); port <= int(span.Last); port++ {
			if counts[port%groupSize]--; counts[port%groupSize] == 0 {
				a.someAddress[layer].Release(bitmap.Span{First: uint16(port), Last: uint16(port)})
			}
		}
	})
	a.byAddress[p.HostIP].holdings--
	a.dropIfUnused(p.HostIP)
}

// eachGroup calls change for each group that the entry touches, with the part
// of the entry that lies in it. It keeps only groups that count something.
func (a *addressed) eachGroup(p *api.Port, change func(layer int, counts *group, span bitmap.Span)) {
	first, end := layersOf(p.Protocol)
	for layer := first; layer < end; layer++ {
		for index := p.HostPort / groupSize; index <= p.LastPort()/groupSize; index++ {
			key := groupKey{layer, index}
			counts := a.sharers[key]
			if counts == nil {
				counts = new(group)
				a.sharers[key] = counts
			}
			change(layer, counts, bitmap.Span{
				First: uint16(max(p.HostPort, index*groupSize)),
				Last:  uint16(min(p.LastPort(), (index+1)*groupSize-1)),
			})
			if *counts == (group{}) {
				delete(a.sharers, key)
			}
		}
	}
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
		maps.EqualFunc(a.sharers, other.sharers, func(x, y *group) bool { return *x == *y }) &&
		maps.EqualFunc(a.byAddress, other.byAddress, func(x, y *address) bool {
			return x.holdings == y.holdings && x.layers.equal(&y.layers)
		})
}
