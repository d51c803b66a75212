package raftfsm

import (
	"iter"
	"strings"
	"time"
)

// RungKind is the kind of the records that tell of alarms that have rung. One
// stays until its record's alarm is set again or cleared, or the record goes.
const RungKind = "rung"

func rungName(kind, name string) string { return kind + " " + name }

// setAlarm makes a record's alarm ring after a time; 0 clears it.
func (f *FSM) setAlarm(record Record, after time.Duration) {
	key := recordKey(record.Kind, record.Name)
	if before, set := f.live.alarms.Delete(key); set {
		f.timers.Delete(timer{at: before, alarm: key})
	} else if notice := f.live.Record(RungKind, rungName(record.Kind, record.Name)); notice.Version != 0 {
		f.write(Write{Record: notice, Delete: true})
	}
	if after != 0 {
		f.live.alarms.Set(key, f.live.clock+after)
		f.timers.Set(timer{at: f.live.clock + after, alarm: key})
	}
}

func (f *FSM) ring(due timer) {
	f.timers.Delete(due)
	f.live.alarms.Delete(due.alarm)
	record, _ := f.live.records.Get(due.alarm)
	f.write(Write{Record: Record{Kind: RungKind, Name: rungName(record.Kind, record.Name), Key: record.Key}})
}

// Rung yields the names of a kind's records whose alarms have rung.
func (v *View) Rung(kind string) iter.Seq[string] {
	return func(yield func(string) bool) {
		prefix := rungName(kind, "")
		for notice := range v.Records(RungKind, prefix) {
			if name, ours := strings.CutPrefix(notice.Name, prefix); !ours || !yield(name) {
				return
			}
		}
	}
}

// AlarmRemaining returns how far the shard's clock is from a record's alarm, if that is set and has not rung.
func (v *View) AlarmRemaining(kind, name string) (time.Duration, bool) {
	at, set := v.alarms.Get(recordKey(kind, name))
	return max(at-v.clock, 0), set
}
