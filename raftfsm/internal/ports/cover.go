package ports

import (
	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
)

// cover counts the holdings that lie over each port of a region. It is a segment
// tree: a holding is counted at the few largest regions that it fills, so a
// block of any length takes some twenty steps. A nil cover counts none.
//
// A cover does not store its region. The root's is allPorts, and each method is told its own.
type cover struct {
	// whole counts the holdings that fill this region but not its parent's.
	whole  int
	halves [2]*cover
	// ports takes the place of halves in a region of leafPorts.
	ports *portCounts
}

// leafPorts is the size of the smallest region, which is one word of a bitset.
const leafPorts = 64

// portCounts counts the holdings that fill a part of a leaf.
type portCounts struct {
	counts [leafPorts]int32
	// covered has a bit for each count above 0.
	covered uint64
}

var allPorts = bitmap.Span{First: 0, Last: api.MaxPort}

func halvesOf(region bitmap.Span) [2]bitmap.Span {
	middle := region.First + uint16(region.Len()/2)
	return [2]bitmap.Span{{First: region.First, Last: middle - 1}, {First: middle, Last: region.Last}}
}

func intersection(a, b bitmap.Span) bitmap.Span {
	return bitmap.Span{First: max(a.First, b.First), Last: min(a.Last, b.Last)}
}

// count adds delta holdings over span, and returns the cover that results.
func (c *cover) count(region, span bitmap.Span, delta int) *cover {
	if !region.Overlaps(span) {
		return c
	}
	if c == nil {
		c = new(cover)
	}
	switch part := intersection(region, span); {
	case part == region:
		c.whole += delta
	case region.Len() == leafPorts:
		c.ports = c.ports.count(part, delta)
	default:
		for i, half := range halvesOf(region) {
			c.halves[i] = c.halves[i].count(half, span, delta)
		}
	}
	if *c == (cover{}) {
		return nil
	}
	return c
}

func (p *portCounts) count(span bitmap.Span, delta int) *portCounts {
	if p == nil {
		p = new(portCounts)
	}
	for i := span.First % leafPorts; i <= span.Last%leafPorts; i++ {
		p.counts[i] += int32(delta)
		if p.counts[i] == 0 {
			p.covered &^= 1 << i
		} else {
			p.covered |= 1 << i
		}
	}
	if p.covered == 0 {
		return nil
	}
	return p
}

// hasBlockOver reports whether all of span is covered already. To take few steps,
// it looks no deeper than count would, and so says false where only shorter holdings cover it.
func (c *cover) hasBlockOver(region, span bitmap.Span) bool {
	switch {
	case !region.Overlaps(span) || c != nil && c.whole > 0:
		return true
	case c == nil || intersection(region, span) == region:
		return false
	case region.Len() == leafPorts:
		part := intersection(region, span)
		wanted := (uint64(1)<<part.Len() - 1) << (part.First % leafPorts)
		return c.ports.covered&wanted == wanted
	}
	halves := halvesOf(region)
	return c.halves[0].hasBlockOver(halves[0], span) && c.halves[1].hasBlockOver(halves[1], span)
}

// releaseUncovered removes from a set the ports of span that no holding lies over.
func (c *cover) releaseUncovered(region, span bitmap.Span, set *bitmap.Set) {
	switch {
	case !region.Overlaps(span):
	case c == nil:
		set.Release(intersection(region, span))
	case c.whole > 0:
	case region.Len() == leafPorts:
		set.ReleaseWord(region.First, ^c.ports.covered)
	default:
		for i, half := range halvesOf(region) {
			c.halves[i].releaseUncovered(half, span, set)
		}
	}
}

func (c *cover) equal(other *cover) bool {
	if c == nil || other == nil {
		return c == other
	}
	samePorts := c.ports == other.ports || c.ports != nil && other.ports != nil && *c.ports == *other.ports
	return c.whole == other.whole && samePorts && c.halves[0].equal(other.halves[0]) && c.halves[1].equal(other.halves[1])
}
