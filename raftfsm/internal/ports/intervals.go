package ports

import (
	"cmp"
	"math/bits"
	"strings"

	"github.com/portd/portd/bitmap"
)

// interval is a holding with a hostIP, as a node of an AVL tree. The tree finds
// the first address, in the order of their text, that holds a part of a span.
//
// It is ordered by centre, and then by address. Holdings whose centre is in the
// span all overlap it, so a subtree of them is answered by its firstAddress.
// One that reaches in from outside has one of at most 32 other centres, and
// those of one centre are in order of address. So a search follows a bounded number of paths.
type interval struct {
	hostIP string
	span   bitmap.Span

	// These describe the subtree: the ports that it reaches, its height, and its holding whose address sorts first.
	reach        bitmap.Span
	height       int8
	firstAddress *interval

	children [2]*interval
}

// centre returns the port of the holding that is a multiple of the highest power of two.
func (n *interval) centre() uint16 {
	zeros := bits.Len16((n.span.First-1)^n.span.Last) - 1
	return n.span.Last >> zeros << zeros
}

func (n *interval) compare(other *interval) int {
	if order := cmp.Compare(n.centre(), other.centre()); order != 0 {
		return order
	}
	return strings.Compare(n.hostIP, other.hostIP)
}

// sideFor returns the index of the child under which another holding belongs.
func (n *interval) sideFor(other *interval) int { return max(other.compare(n), 0) }

// insert and remove return the new root of the subtree n, which may be nil.
func (n *interval) insert(added *interval) *interval {
	if n == nil {
		return added.summarize()
	}
	side := n.sideFor(added)
	n.children[side] = n.children[side].insert(added)
	return n.rebalance()
}

func (n *interval) remove(removed *interval) *interval {
	if n.compare(removed) == 0 {
		if n.children[0] == nil || n.children[1] == nil {
			return cmp.Or(n.children[0], n.children[1])
		}
		successor := n.children[1]
		for successor.children[0] != nil {
			successor = successor.children[0]
		}
		successor.children = [2]*interval{n.children[0], n.children[1].remove(successor)}
		return successor.rebalance()
	}
	side := n.sideFor(removed)
	n.children[side] = n.children[side].remove(removed)
	return n.rebalance()
}

func (n *interval) heightOf(side int) int8 {
	if n.children[side] == nil {
		return 0
	}
	return n.children[side].height
}

func (n *interval) rebalance() *interval {
	for side, child := range n.children {
		if n.heightOf(side) > n.heightOf(1-side)+1 {
			if child.heightOf(1-side) > child.heightOf(side) {
				n.children[side] = child.raise(1 - side)
			}
			return n.raise(side)
		}
	}
	return n.summarize()
}

// raise rotates a child into n's place.
func (n *interval) raise(side int) *interval {
	child := n.children[side]
	n.children[side] = child.children[1-side]
	child.children[1-side] = n.summarize()
	return child.summarize()
}

func (n *interval) summarize() *interval {
	n.reach, n.height, n.firstAddress = n.span, 1, n
	for _, child := range n.children {
		if child == nil {
			continue
		}
		n.reach = bitmap.Span{First: min(n.reach.First, child.reach.First), Last: max(n.reach.Last, child.reach.Last)}
		n.height = max(n.height, child.height+1)
		if child.firstAddress.hostIP < n.firstAddress.hostIP {
			n.firstAddress = child.firstAddress
		}
	}
	return n
}

// addressSearch looks for the first address that holds a part of span.
type addressSearch struct {
	span bitmap.Span
	// found is the best address so far, or "".
	found string
	// visits counts the subtrees that it looked at, which a test bounds.
	visits int
}

func (s *addressSearch) visit(n *interval) {
	s.visits++
	if n == nil || !n.reach.Overlaps(s.span) || !s.isImprovedBy(n.firstAddress) {
		return
	}
	if n.firstAddress.span.Overlaps(s.span) {
		s.found = n.firstAddress.hostIP
		return
	}
	s.visit(n.children[0])
	if n.span.Overlaps(s.span) && s.isImprovedBy(n) {
		s.found = n.hostIP
	}
	s.visit(n.children[1])
}

func (s *addressSearch) isImprovedBy(n *interval) bool { return s.found == "" || n.hostIP < s.found }
