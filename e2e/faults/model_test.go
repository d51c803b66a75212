package faults

import (
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// The model is one node as the API's contract describes it, and shares no logic
// with portd. There are more ids than ports, so that requests collide.
const (
	firstPort = 7000
	rangeSize = 4
	leaseIDs  = 6
)

// leaseID counts from 0 to leaseIDs-1.
type leaseID int

func (id leaseID) String() string { return fmt.Sprintf("l%d", int(id)) }

// origin is a number that only one allocate has. It travels as a label, so every
// lease says which request made it.
type origin uint64

// lease holds one TCP port. The zero value is no lease.
type lease struct {
	id     leaseID
	port   int
	static bool
	serial uint64 // 0 if no client ever saw it
	origin origin
}

func (l lease) exists() bool { return l.port != 0 }

func (l lease) String() string {
	return fmt.Sprintf("%v:%d serial %d from #%d", l.id, l.port, l.serial, l.origin)
}

// leases is indexed by id.
type leases [leaseIDs]lease

func (all leases) String() string { return fmt.Sprint(leasesIn(all)) }

// node is the model's state. It is a comparable value, as the checker needs.
type node struct {
	leases     leases
	nextPick   int // an offset into the range
	lastSerial uint64
}

func (n node) String() string {
	return fmt.Sprintf("%v, next pick %d, last serial %d", n.leases, firstPort+n.nextPick, n.lastSerial)
}

func (n node) holder(port int) (leaseID, bool) {
	index := slices.IndexFunc(n.leases[:], func(l lease) bool { return l.port == port })
	return leaseID(index), index >= 0
}

// pick goes round the range from where the last pick ended.
func (n *node) pick() (port int, ok bool) {
	for step := range rangeSize {
		offset := (n.nextPick + step) % rangeSize
		if _, held := n.holder(firstPort + offset); !held {
			n.nextPick = (offset + 1) % rangeSize
			return firstPort + offset, true
		}
	}
	return 0, false
}

// answer is a lease, leases, or one of the types below. All are comparable.
type answer fmt.Stringer

type refusal struct {
	code   api.Code
	holder string
}

func (r refusal) String() string {
	if r.holder == "" {
		return string(r.code)
	}
	return fmt.Sprintf("%s with %s", r.code, r.holder)
}

type freed bool

func (f freed) String() string { return fmt.Sprintf("freed %t", bool(f)) }

// heldBy is the id of a port's holder, or empty.
type heldBy string

func (h heldBy) String() string { return fmt.Sprintf("held by %q", string(h)) }

// unknown stands for the answer of a write that may be applied at any later time, or never.
type unknown struct{}

func (unknown) String() string { return "unknown" }

type allocate struct {
	id     leaseID
	port   int // 0 asks for a pick
	origin origin
	// wait is nothing to apply: it only widens the time in which the request takes effect.
	wait time.Duration
	// serial is the one thing that the contract leaves to portd, so it is filled
	// in afterwards, from any answer that showed this request's lease.
	serial uint64
}

func (a allocate) String() string {
	text := fmt.Sprintf("#%d allocate %v", a.origin, a.id)
	if a.port != 0 {
		text += fmt.Sprintf(":%d", a.port)
	}
	if a.wait != 0 {
		text += fmt.Sprintf(" within %v", a.wait)
	}
	return text
}

func (a allocate) apply(n node) (node, answer) {
	granted := lease{id: a.id, port: a.port, static: a.port != 0, serial: a.serial, origin: a.origin}
	if existing := n.leases[a.id]; existing.exists() {
		if existing.static != granted.static || existing.static && existing.port != a.port {
			return n, refusal{code: api.ErrIDConflict}
		}
		return n, existing
	}

	if granted.static {
		if holder, held := n.holder(a.port); held {
			return n, refusal{code: api.ErrPortConflict, holder: holder.String()}
		}
	} else {
		var ok bool
		if granted.port, ok = n.pick(); !ok {
			return n, refusal{code: api.ErrRangeExhausted}
		}
	}
	if a.serial != 0 && a.serial <= n.lastSerial {
		return n, nil
	}
	n.leases[a.id], n.lastSerial = granted, max(n.lastSerial, a.serial)
	return n, granted
}

type free struct {
	id     leaseID
	serial uint64 // 0 frees any; else one that a client has seen
}

func (f free) String() string {
	if f.serial == 0 {
		return fmt.Sprintf("free %v", f.id)
	}
	return fmt.Sprintf("free %v serial %d", f.id, f.serial)
}

func (f free) apply(n node) (node, answer) {
	if l := n.leases[f.id]; !l.exists() || f.serial != 0 && f.serial != l.serial {
		return n, freed(false)
	}
	n.leases[f.id] = lease{}
	return n, freed(true)
}

type list struct{}

func (list) String() string { return "list" }

func (list) apply(n node) (node, answer) { return n, n.leases }

type lookup struct{ port int }

func (l lookup) String() string { return fmt.Sprintf("look up %d", l.port) }

func (l lookup) apply(n node) (node, answer) {
	if holder, held := n.holder(l.port); held {
		return n, heldBy(holder.String())
	}
	return n, heldBy("")
}

// leasesIn returns the leases that an answer shows.
func leasesIn(a answer) []lease {
	switch a := a.(type) {
	case lease:
		return []lease{a}
	case leases:
		return slices.DeleteFunc(a[:], func(l lease) bool { return !l.exists() })
	default:
		return nil
	}
}
