package eventlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/event"
)

// A segment file is blocks, end to end. A block is its header, a Bloom filter of its events' keys, and the events, compressed with zstd.
const blockFormat = 1

// header is stored as it stands, in little-endian order, and is followed by its own CRC-32C.
type header struct {
	Format uint32
	// Void says that the rest of the block was found damaged. It must not hide a sound copy of its events.
	Void bool
	// The block has the events after Before, up to After. It begins and ends with a log entry.
	Before, After event.Position
	// Earliest and Latest bound the times of its events, and EarliestGrant the grants of the leases that they end.
	Earliest, Latest, EarliestGrant int64
	FilterBytes, FilterSum          uint32
	EventBytes, EventSum            uint32
}

var (
	headerBytes = binary.Size(header{}) + crc32.Size
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)

	errChecksum = errors.New("it does not match its checksum")
)

// block is either in memory, where its header has only Before and After, or in a segment. It never changes.
type block struct {
	header
	memory  event.Run
	segment *segment
	offset  int64
}

func (h *header) size() int64 { return int64(headerBytes) + int64(h.FilterBytes) + int64(h.EventBytes) }

// These are made at first use, which spares the processes that keep no history.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), // the options are valid
			zstd.WithWindowSize(maxBlockBytes), zstd.WithEncoderConcurrency(2))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil) // only an option can fail
		return decoder
	})
)

// encodeBlock returns a block that is in memory as it is stored.
func encodeBlock(b *block) (header, []byte) {
	h := header{Format: blockFormat, Before: b.Before, After: b.After, Earliest: math.MaxInt64, EarliestGrant: math.MaxInt64}
	filter := newBloom(int(b.After.Count - b.Before.Count))
	var e event.Event
	var keys []key
	for raw := range b.memory.All() {
		e.Read(raw)
		h.Earliest, h.Latest = min(h.Earliest, e.Time), max(h.Latest, e.Time)
		if e.Action == api.ActionEnded {
			h.EarliestGrant = min(h.EarliestGrant, e.GrantedAt)
		}
		keys = appendKeys(keys[:0], &e)
		filter.add(keys)
	}

	encoded := filter.shrunk().appendTo(make([]byte, headerBytes, headerBytes+len(b.memory)/3))
	filterEnd := len(encoded)
	encoded = compressor().EncodeAll([]byte(b.memory), encoded)
	h.FilterBytes, h.FilterSum = uint32(filterEnd-headerBytes), crc32.Checksum(encoded[headerBytes:filterEnd], castagnoli)
	h.EventBytes, h.EventSum = uint32(len(encoded)-filterEnd), crc32.Checksum(encoded[filterEnd:], castagnoli)
	copy(encoded, h.encode())
	return h, encoded
}

func (h *header) encode() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // it has a fixed size
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func decodeHeader(data []byte) (h header, _ error) {
	end := headerBytes - crc32.Size
	if len(data) < headerBytes || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return h, errChecksum
	}
	if _, err := binary.Decode(data, binary.LittleEndian, &h); err != nil {
		return h, err
	}
	if h.Format != blockFormat {
		return h, errors.New("it has the format of a newer portd")
	}
	return h, nil
}

// checkBlock returns the header of the block that data starts with, if all of the block is there and sound.
func checkBlock(data []byte) (header, error) {
	h, err := decodeHeader(data)
	if err != nil {
		return h, err
	}
	filterEnd := headerBytes + int(h.FilterBytes)
	if int64(len(data)) < h.size() ||
		crc32.Checksum(data[headerBytes:filterEnd], castagnoli) != h.FilterSum || crc32.Checksum(data[filterEnd:h.size()], castagnoli) != h.EventSum {
		return h, errChecksum
	}
	return h, nil
}
