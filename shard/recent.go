package shard

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// recent is the end of the log: the entries that are in the journal, in order.
type recent struct {
	mu      sync.Mutex
	entries []*raft.Log
}

// add keeps copies, since the entries of a leader are part of its futures, and
// would keep their results alive.
func (r *recent) add(logs []*raft.Log) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, log := range logs {
		r.entries = append(r.entries, new(*log))
	}
}

func (r *recent) all() []*raft.Log {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.entries)
}

func (r *recent) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = nil
}

// get returns nil for an entry that is not recent.
func (r *recent) get(index uint64) *raft.Log {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i, found := slices.BinarySearchFunc(r.entries, index, func(log *raft.Log, index uint64) int { return cmp.Compare(log.Index, index) }); found {
		return r.entries[i]
	}
	return nil
}

// bounds returns zeros if there is no entry.
func (r *recent) bounds() (first, last uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) == 0 {
		return 0, 0
	}
	return r.entries[0].Index, r.entries[len(r.entries)-1].Index
}

// A record of the journal is the entries of one append. Each is its index
// (8 bytes), its term (8), its type (1), the length of its data (4), and the data.
const entryHeader = 8 + 8 + 1 + 4

func appendRecord(dst []byte, logs []*raft.Log) []byte {
	for _, log := range logs {
		dst = binary.BigEndian.AppendUint64(dst, log.Index)
		dst = binary.BigEndian.AppendUint64(dst, log.Term)
		dst = binary.BigEndian.AppendUint32(append(dst, byte(log.Type)), uint32(len(log.Data)))
		dst = append(dst, log.Data...)
	}
	return dst
}

func parseRecord(record []byte) (logs []*raft.Log, _ error) {
	for len(record) > 0 {
		end := entryHeader
		if len(record) >= end {
			end += int(binary.BigEndian.Uint32(record[17:]))
		}
		if len(record) < end {
			return nil, errors.New("a log entry is cut short")
		}
		logs = append(logs, &raft.Log{
			Index: binary.BigEndian.Uint64(record), Term: binary.BigEndian.Uint64(record[8:]),
			Type: raft.LogType(record[16]), Data: record[entryHeader:end],
		})
		record = record[end:]
	}
	return logs, nil
}
