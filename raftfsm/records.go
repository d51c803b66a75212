package raftfsm

import (
	"iter"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Record is a value that the state machine keeps and does not interpret. The
// rules of what is stored this way run outside apply, and so can change without
// a change to the log's format.
type Record struct {
	// Kind groups records. It must not contain a zero byte.
	Kind string
	Name string
	// Key chose the record's shard, so that [Rebuild] can move it without
	// knowing its kind. A record without one belongs to its shard, and ends with it.
	Key   string
	Value string
	// Version differs after every write, and is never used again, even if the
	// record is deleted and made anew. It is 0 for a record that does not exist.
	Version uint64
}

// Write puts or deletes one record, on condition of its version.
type Write struct {
	// Record.Version is the version that the record must have now.
	Record
	Delete bool
	// OnlyCheck makes it a condition and nothing more.
	OnlyCheck bool
	// Blind drops the condition, for a writer that guards its Txn with another record.
	Blind bool
	// Alarm, if given, sets the record's alarm to ring after that long on the
	// shard's clock, or with 0 clears it. See [View.Rung].
	Alarm *time.Duration
	// Announce has the events of the write. Only replicas that have [Rules2] know them.
	Announce event.Announcement
}

// The flags that say which of its optional fields follow an encoded [Write].
const (
	hasAlarm = 1 << iota
	hasAnnouncement
)

// Txn makes all of its writes if all of their conditions hold, and otherwise
// none. Its result is Changed if it made them.
type Txn []Write

func (Txn) kind() commandKind { return kindTxn }

func (t Txn) appendBody(dst []byte) []byte {
	for _, w := range t {
		dst = w.appendTo(dst)
		for _, flag := range []bool{w.Delete, w.OnlyCheck, w.Blind} {
			dst = wire.AppendBool(dst, flag)
		}
		flags := len(dst)
		dst = append(dst, 0)
		if w.Alarm != nil {
			dst[flags] |= hasAlarm
			dst = wire.AppendDuration(dst, *w.Alarm)
		}
		if w.Announce != "" {
			dst[flags] |= hasAnnouncement
			dst = wire.AppendString(dst, w.Announce)
		}
	}
	return dst
}

func (f *FSM) transact(body *wire.Reader) Result {
	var txn Txn
	for body.More() {
		w := Write{Record: readRecord(body), Delete: body.Bool(), OnlyCheck: body.Bool(), Blind: body.Bool()}
		flags := body.Int(hasAlarm | hasAnnouncement)
		if flags&hasAlarm != 0 {
			w.Alarm = new(body.Duration())
		}
		if flags&hasAnnouncement != 0 {
			w.Announce = event.Announcement(body.Text())
		}
		txn = append(txn, w)
	}
	if body.Close() != nil {
		return refuseMalformed()
	}
	for _, w := range txn {
		if w.Kind == beforeHistoryKind && f.live.events.Time != 0 {
			return refuse(api.Errorf(api.ErrConflict, "the history has begun, so the write needs its events"))
		}
		if !w.Blind && f.live.Record(w.Kind, w.Name).Version != w.Version {
			return Result{}
		}
	}

	result := Result{Changed: true}
	for _, w := range txn {
		switch {
		case w.OnlyCheck:
			f.announceWrite(&w, 0)
			continue
		case w.Delete:
			f.setAlarm(w.Record, 0)
		case w.Alarm != nil:
			f.setAlarm(w.Record, *w.Alarm)
		}
		result.Version = f.write(w)
		f.announceWrite(&w, result.Version)
	}
	return result
}

func (f *FSM) write(w Write) (version uint64) {
	w.Version = f.live.KindVersion(w.Kind) + 1
	f.live.kindVersions.Set(w.Kind, w.Version)
	if w.Delete {
		f.live.records.Delete(recordKey(w.Kind, w.Name))
	} else {
		f.live.records.Set(recordKey(w.Kind, w.Name), w.Record)
	}
	f.watchers.wakeBoth(RecordsTopic(w.Kind, w.Name))
	return w.Version
}

func recordKey(kind, name string) string { return kind + "\x00" + name }

func (r Record) appendTo(dst []byte) []byte {
	dst = wire.AppendString(dst, r.Kind)
	dst = wire.AppendString(dst, r.Name)
	dst = wire.AppendString(dst, r.Key)
	dst = wire.AppendString(dst, r.Value)
	return wire.AppendUint(dst, r.Version)
}

func readRecord(r *wire.Reader) Record {
	record := Record{
		Kind:    strings.Clone(r.Text()),
		Name:    strings.Clone(r.Text()),
		Key:     strings.Clone(r.Text()),
		Value:   strings.Clone(r.Text()),
		Version: r.Uint(),
	}
	if strings.Contains(record.Kind, "\x00") {
		r.Fail()
	}
	return record
}

// Record returns a record. If there is none it has only its Kind and Name, and
// so serves as the condition for creating it.
func (v *View) Record(kind, name string) Record {
	if record, ok := v.records.Get(recordKey(kind, name)); ok {
		return record
	}
	return Record{Kind: kind, Name: name}
}

// Records yields, in name order, the records of a kind whose names sort after
// the given one.
func (v *View) Records(kind, after string) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		v.records.Ascend(recordKey(kind, successor(after)), func(_ string, record Record) bool {
			return record.Kind == kind && yield(record)
		})
	}
}

// CountRecords returns the number of records of a kind.
func (v *View) CountRecords(kind string) (count int) {
	for range v.Records(kind, "") {
		count++
	}
	return count
}

// KindVersion counts the writes and deletions of a kind's records.
func (v *View) KindVersion(kind string) uint64 {
	version, _ := v.kindVersions.Get(kind)
	return version
}

// Keys yields the name of each node and the key of each record that has one:
// all that decides which shard the state belongs to.
func (v *View) Keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range v.nodes.Scan {
			if !yield(name) {
				return
			}
		}
		for _, record := range v.records.Scan {
			if record.Key != "" && !yield(record.Key) {
				return
			}
		}
	}
}
