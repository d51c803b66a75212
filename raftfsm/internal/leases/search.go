package leases

import (
	"encoding/binary"
	"strings"
)

// slot is an entry of a page.
type slot struct {
	Entry
	// key is the eight bytes of its id that follow the page's common prefix. An id is inside its lease,
	// where to read it is often a cache miss, so a search reads only those whose keys tie.
	key uint64
}

// keyOf returns a number that sorts as the start of text does.
func keyOf(text string) uint64 {
	if len(text) >= 8 {
		return binary.BigEndian.Uint64([]byte(text[:8]))
	}
	var key uint64
	for i := range len(text) {
		key |= uint64(text[i]) << (56 - 8*i)
	}
	return key
}

// search returns the index of an id, or where it would be.
func (p *page) search(id string) (index int, found bool) {
	if len(p.slots) == 0 {
		return 0, false
	}
	if prefix := p.slots[0].ID()[:p.common]; !strings.HasPrefix(id, prefix) {
		if id < prefix {
			return 0, false
		}
		return len(p.slots), false
	}

	key, low, high := keyOf(id[p.common:]), 0, len(p.slots)
	for low < high {
		middle := int(uint(low+high) / 2)
		before := p.slots[middle].key < key
		if p.slots[middle].key == key {
			order := strings.Compare(p.slots[middle].ID(), id)
			if order == 0 {
				return middle, true
			}
			before = order < 0
		}
		if before {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, false
}

// makeKey gives a new slot its key. One at an end may change the common prefix, and with it all the keys.
func (p *page) makeKey(index int) {
	isAtAnEnd := index == 0 || index == len(p.slots)-1
	if isAtAnEnd && p.longestCommon() != p.common {
		p.makeKeys()
		return
	}
	p.slots[index].key = keyOf(p.slots[index].ID()[p.common:])
}

func (p *page) makeKeys() {
	p.common = p.longestCommon()
	for i := range p.slots {
		p.slots[i].key = keyOf(p.slots[i].ID()[p.common:])
	}
}

// longestCommon returns the length of the longest prefix of all the ids, or 0 for fewer than two.
// As they are sorted, the first and the last decide.
func (p *page) longestCommon() (length int32) {
	if len(p.slots) < 2 {
		return 0
	}
	first, last := p.slots[0].ID(), p.slots[len(p.slots)-1].ID()
	for int(length) < min(len(first), len(last)) && first[length] == last[length] {
		length++
	}
	return length
}
