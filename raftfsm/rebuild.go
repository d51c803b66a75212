package raftfsm

import (
	"fmt"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Rebuild returns a shard of a restored cluster: the nodes of the saved shards
// that belongs selects, with their leases. It has no ranges yet.
//
// Its serials start above lastSerial and above every saved one. A backup lacks
// the grants that followed it, so the shard grants nothing until a [Resume].
func Rebuild(saved []*View, belongs func(node string) bool, lastSerial uint64) (*FSM, error) {
	b := viewBuilder{view: View{lastSerial: lastSerial, needsSync: true}}
	for _, view := range saved {
		b.view.lastSerial = max(b.view.lastSerial, view.lastSerial)
		b.view.leaseChanges = max(b.view.leaseChanges, view.leaseChanges)
		for name, n := range view.nodes.Scan {
			if !belongs(name) {
				continue
			}
			b.node = newNode(name, 0)
			b.node.version, b.node.cursors = n.version, slices.Clone(n.cursors)
			if _, repeated := b.view.nodes.Set(b.node.name, b.node); repeated {
				return nil, fmt.Errorf("node %s is in two shards", name)
			}
			for _, lease := range n.leases.Scan {
				if err := b.addLease(lease); err != nil {
					return nil, fmt.Errorf("node %s: %w", name, err)
				}
			}
		}
	}
	return &FSM{live: b.view}, nil
}

// NeedsSync reports whether the shard was rebuilt, and has had no [Resume] since.
func (v *View) NeedsSync() bool { return v.needsSync }

// Resume lets a rebuilt shard grant again. Its result is Changed if it could not before.
type Resume struct{}

func (Resume) kind() commandKind            { return kindResume }
func (Resume) appendBody(dst []byte) []byte { return dst }

func (f *FSM) resume(body *wire.Reader) Result {
	if body.Close() != nil {
		return refuseMalformed()
	}
	result := Result{Changed: f.live.needsSync}
	f.live.needsSync = false
	return result
}

func refuseUnsynced(node string) Result {
	return refuse(api.Errorf(api.ErrNeedsSync,
		"this cluster was restored from a backup, which lacks later grants, so ports on node %s may be in use that portd takes for free; "+
			"once its leases match what runs there, run: portd cluster resume", node))
}
