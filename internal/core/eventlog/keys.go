package eventlog

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/event"
)

// key is a hash of something that a filter can ask for, such as a node's name. The Bloom filter of a block has
// the keys of its events, and followers are found by them. Keys are stored, so how they are made must not change.
type key uint64

// These tell apart the keys of equal texts.
const (
	anyEvent key = iota + 1
	ofKind
	ofAction
	ofNode
	ofName
	ofID
	ofSet
	ofClaim
	ofLabel
	ofPort
	ofPortPage
)

// A block of more than maxKeyedPorts has a key for each portsPerPage that it touches, and not for each number.
const maxKeyedPorts, portsPerPage = 16, 256

// with mixes in a number, by the finalizer of SplitMix64.
func (k key) with(number uint64) key {
	x := uint64(k)*0x9e3779b97f4a7c15 + number
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return key(x ^ x>>31)
}

func (k key) and(text string) key { return k.with(xxhash.Sum64String(text)) }

func appendKeys(keys []key, e *event.Event) []key {
	node := ofNode.and(e.Node)
	keys = append(keys, anyEvent.with(0), ofKind.and(string(e.Kind)), ofAction.and(string(e.Action)), node)
	for of, text := range [...]string{e.Name, e.ID, e.Set, e.Claim} {
		if text != "" {
			keys = append(keys, (ofName + key(of)).and(text))
		}
	}
	for name, value := range e.Labels() {
		keys = append(keys, ofLabel.and(name).and(value))
	}
	for _, span := range e.Ports {
		if span.Last-span.First >= maxKeyedPorts {
			for page := uint64(span.First / portsPerPage); page <= uint64(span.Last/portsPerPage); page++ {
				keys = append(keys, ofPortPage.with(page), node.with(uint64(ofPortPage.with(page))))
			}
			continue
		}
		for port := uint64(span.First); port <= uint64(span.Last); port++ {
			keys = append(keys, ofPort.with(port), node.with(port))
		}
	}
	return keys
}

// need is a key that an event must have to match a filter, or else another. The two may be equal.
type need [2]key

// needsOf returns at least one need, and first the one that fewest events are likely to meet.
func needsOf(f *api.EventFilter) (needs []need) {
	text := func(of key, text string) {
		if text != "" {
			needs = append(needs, need{of.and(text), of.and(text)})
		}
	}
	text(ofClaim, f.Claim)
	text(ofID, f.ID)
	node, page := ofNode.and(f.Node), ofPortPage.with(uint64(f.Port/portsPerPage))
	if f.Port != 0 && f.Node != "" {
		needs = append(needs, need{node.with(uint64(f.Port)), node.with(uint64(page))})
	}
	text(ofName, f.Name)
	text(ofNode, f.Node)
	if f.Port != 0 {
		needs = append(needs, need{ofPort.with(uint64(f.Port)), page})
	}
	for name, value := range f.Labels {
		label := ofLabel.and(name).and(value)
		needs = append(needs, need{label, label})
	}
	text(ofSet, f.Set)
	text(ofKind, string(f.Kind))
	text(ofAction, string(f.Action))
	return append(needs, need{anyEvent.with(0), anyEvent.with(0)})
}

// bloom is a Bloom filter whose length is a power of two. A key sets four bits of one word.
type bloom []uint64

const (
	// A filter starts with bloomWordsPerEvent, and is halved while at most bloomFill of its bits would be set.
	// So it is as large as its distinct keys need, and passes about 2% of the others.
	bloomWordsPerEvent = 2
	bloomFill          = 0.35
)

func newBloom(events int) bloom { return make(bloom, 1<<bits.Len(uint(bloomWordsPerEvent*events))) }

func (k key) bits() uint64 { return 1<<(k>>58) | 1<<(k>>52&63) | 1<<(k>>46&63) | 1<<(k>>40&63) }

func (f bloom) add(keys []key) {
	for _, k := range keys {
		f[int(k)&(len(f)-1)] |= k.bits()
	}
}

func (f bloom) shrunk() bloom {
	for half := len(f) / 2; half > 0; half /= 2 {
		set := 0
		for i := range half {
			set += bits.OnesCount64(f[i] | f[half+i])
		}
		if float64(set) > bloomFill*64*float64(half) {
			break
		}
		for i := range half {
			f[i] |= f[half+i]
		}
		f = f[:half]
	}
	return f
}

func (f bloom) appendTo(dst []byte) []byte {
	for _, word := range f {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

// mayMeet reports whether the events of a stored filter may meet all needs.
func mayMeet(stored []byte, needs []need) bool {
	has := func(k key) bool {
		word := int(k) & (len(stored)/8 - 1)
		return binary.LittleEndian.Uint64(stored[8*word:])&k.bits() == k.bits()
	}
	for _, n := range needs {
		if !has(n[0]) && !has(n[1]) {
			return false
		}
	}
	return true
}
