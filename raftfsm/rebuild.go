package raftfsm

import (
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Rebuild returns a shard of a restored cluster: the nodes of the saved shards,
// and the records, whose names and keys belongs selects. It has no ranges or teams yet.
// Every TTL and heartbeat starts afresh.
//
// Its serials start above lastSerial and above every saved one. A backup lacks
// the grants that followed it, so a node grants nothing until it has had a
// complete [Sync], or the shard a [Resume].
func Rebuild(saved []*View, belongs func(key string) bool, lastSerial uint64) (*FSM, error) {
	rebuilt := View{lastSerial: lastSerial, needsSync: true}
	for _, view := range saved {
		rebuilt.lastSerial = max(rebuilt.lastSerial, view.lastSerial)
		rebuilt.leaseChanges = max(rebuilt.leaseChanges, view.leaseChanges)
		rebuilt.nodeChanges = max(rebuilt.nodeChanges, view.nodeChanges)
		rebuilt.standingChanges = max(rebuilt.standingChanges, view.standingChanges)
		for name, n := range view.nodes.Scan {
			if !belongs(name) {
				continue
			}
			copied, err := n.restarted(view)
			if err != nil {
				return nil, fmt.Errorf("node %s: %w", name, err)
			}
			if _, repeated := rebuilt.nodes.Set(name, copied); repeated {
				return nil, fmt.Errorf("node %s is in two shards", name)
			}
		}
		for key, record := range view.records.Scan {
			if record.Key != "" && belongs(record.Key) {
				rebuilt.records.Set(key, record)
				rebuilt.kindVersions.Set(record.Kind, max(rebuilt.KindVersion(record.Kind), view.KindVersion(record.Kind)))
				if at, set := view.alarms.Get(key); set {
					rebuilt.alarms.Set(key, max(at-view.clock, 1))
				}
			}
		}
	}
	rebuilt.restoredSerial = rebuilt.lastSerial
	f := new(FSM)
	f.adopt(&rebuilt)
	// It has what any saved shard had reserved, unless a lease is in the way.
	for _, view := range saved {
		for port, holder := range view.reservations.Scan {
			if f.conflict(holder, port) == nil {
				f.live.reservations.Set(port, holder)
				f.everywhere.Add(single(port))
			}
		}
	}
	f.live.everywhere = f.live.buildEverywhere()
	f.noteReserved()
	return f, nil
}

// restarted returns a copy of a saved node for a shard whose clock is at 0.
func (n *node) restarted(saved *View) (_ *node, err error) {
	copied := &node{
		name: n.name, cursors: slices.Clone(n.cursors), spec: n.spec, lapsed: n.lapsed, gone: n.gone,
		leaseVersion: n.leaseVersion, version: n.version, specVersion: n.specVersion, standingVersion: n.standingVersion,
	}
	entries := slices.Collect(n.leases.All())
	for i := range entries {
		header := entries[i].Header()
		entries[i].Deadline = header.TTL
		copied.addRequests(header.Requests, 1)
		if header.Team != "" {
			copied.countLease(header.Team, entries[i].Ports(nil), 1)
		}
	}
	copied.leases = leases.Of(entries)
	copied.copyMarks(n, func(m mark) mark { return mark{m.span, m.slot, max(m.until-saved.clock, 1)} })
	if n.deadline != 0 {
		if copied.deadline = forgetAfter; n.spec != nil {
			copied.deadline = time.Duration(n.spec.HeartbeatTTL)
		}
	}
	if heard := n.readDetails().agents.heard; len(heard) > 0 {
		copied.writeDetails().agents.heard = slices.Clone(heard)
		copied.details.agents.restart(copied.deadline)
	}
	copied.ports, err = copied.buildPorts()
	return copied, err
}

// NeedsSync reports whether the shard was rebuilt, and has had no [Resume] since.
func (v *View) NeedsSync() bool { return v.needsSync }

// NodeNeedsSync reports whether a node, known or not, may grant nothing for that reason.
func (v *View) NodeNeedsSync(node string) bool {
	if !v.needsSync {
		return false
	}
	_, synced := v.synced.Get(node)
	return !synced
}

// CountNeedingSync counts the known nodes, other than virtual ones, for which [View.NodeNeedsSync] holds.
func (v *View) CountNeedingSync() (count int) {
	if !v.needsSync {
		return 0
	}
	for name := range v.RealNodeNames() {
		if v.NodeNeedsSync(name) {
			count++
		}
	}
	return count
}

// Resume lets every node of a rebuilt shard grant again. Its result is Changed
// unless the shard had been resumed, or was never rebuilt.
type Resume struct{}

func (Resume) kind() commandKind            { return kindResume }
func (Resume) appendBody(dst []byte) []byte { return dst }

func (f *FSM) resume(body *wire.Reader) Result {
	if body.Close() != nil {
		return refuseMalformed()
	}
	if !f.live.needsSync {
		return Result{}
	}
	f.live.needsSync = false
	f.live.synced.Clear()
	f.madeRoomEverywhere()
	return Result{Changed: true}
}
