package raftfsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/portd/portd/raftfsm/internal/wire"
)

// An entry is its [Rules] (1 byte), the leader's wall time (a varint of Unix milliseconds,
// or under [Rules1] seconds), the time elapsed (of nanoseconds), its commands, and a CRC-32C of
// all that. A command is its kind (1 byte) and its body as a wire string.

// Rules say what the commands of an entry do. The leader stamps them into the
// entry, so it means the same on every replica and at every replay. It may use
// only rules that all replicas have.
type Rules byte

const (
	// Rules1 are those of the first release.
	Rules1 Rules = iota + 1
	// Rules2 let a repeated [Allocate] set its lease's TTL, and [SetRanges] shorten the cooldowns that run.
	// The first entry that has them begins the history.
	Rules2

	// LatestRules are the newest that this version has.
	LatestRules = Rules2
)

// wallUnit returns the milliseconds that an entry counts its wall time in.
func (r Rules) wallUnit() int64 {
	if r == Rules1 {
		return 1000
	}
	return 1
}

// maxElapsed is the most that one entry moves the clock.
const maxElapsed = 24 * time.Hour

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrNewerFormat is the error for data that a later version of portd wrote.
var ErrNewerFormat = errors.New("it was written by a newer portd; upgrade this one")

var errChecksum = errors.New("it does not match its checksum")

// A Command is one change to the state. The types of this package are the only ones.
type Command interface {
	kind() commandKind
	appendBody(dst []byte) []byte
}

type commandKind byte

// These numbers are stored: add to the end.
const (
	kindAllocate commandKind = iota + 1
	kindFree
	kindSetRanges
	kindTxn
	kindResume
	kindTick
	kindRenew
	kindRetry
	kindSync
	kindPutNode
	kindHeartbeat
	kindDeleteNode
	kindPlace
	kindStop
	kindReserve
	kindRenewSerials
	kindGuardedStop
	kindPlaceWithRequests
	kindTakeBack
	kindActing
	kindBeside
	kindSetTeams
	kindReserveWithinQuota
	kindEnd
)

func (k commandKind) check() error {
	if k == 0 || k >= kindEnd {
		return fmt.Errorf("command kind %d: %w", k, ErrNewerFormat)
	}
	return nil
}

// IsUrgent reports whether a command keeps something alive, so that to delay it
// behind others could end a lease.
func IsUrgent(c Command) bool {
	kind := wrappedKind(c)
	return kind == kindRenew || kind == kindRenewSerials || kind == kindHeartbeat || kind == kindTick
}

// AppendCommand appends the encoding of c to dst.
func AppendCommand(dst []byte, c Command) []byte {
	dst = append(dst, byte(c.kind()))
	return wire.Enclose(c.appendBody(dst), len(dst))
}

// NewEntry returns a log entry that holds a copy of commands, which
// [AppendCommand] built. wall becomes the time of its grants and events; no
// decision depends on it. elapsed moves the shard's clock, before the commands
// run; the timers that are due fire after them.
func NewEntry(rules Rules, wall time.Time, elapsed time.Duration, commands []byte) []byte {
	data := make([]byte, 0, 1+2*binary.MaxVarintLen64+len(commands)+crc32.Size)
	data = append(data, byte(rules))
	data = wire.AppendUint(data, uint64(max(wall.UnixMilli(), 0)/rules.wallUnit()))
	data = wire.AppendDuration(data, min(max(elapsed, 0), maxElapsed))
	data = append(data, commands...)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// CheckEntry returns an error if the entry is damaged, or beyond this version.
func CheckEntry(data []byte) error {
	_, err := parseEntry(data)
	return err
}

type entry struct {
	rules    Rules
	wall     int64
	elapsed  time.Duration
	commands string
	count    int
}

func parseEntry(data []byte) (entry, error) {
	end := len(data) - crc32.Size
	if end < 1 || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return entry{}, errChecksum
	}
	rules := Rules(data[0])
	if rules < Rules1 || rules > LatestRules {
		return entry{}, fmt.Errorf("format %d: %w", data[0], ErrNewerFormat)
	}
	r := wire.NewReader(string(data[1:end]))
	e := entry{rules: rules, wall: int64(r.Uint()) * rules.wallUnit(), elapsed: min(r.Duration(), maxElapsed), commands: r.Rest()}
	for ; r.More(); e.count++ {
		if err := commandKind(r.Byte()).check(); err != nil {
			return entry{}, err
		}
		r.Text()
	}
	return e, r.Close()
}
