// Package journal makes a record durable with one write and one sync, in a file
// that never changes size, so that the file system has nothing of its own to commit.
//
// The file is used over and over, and each use has a generation, which the caller
// keeps elsewhere. A disk writes a sector whole or not at all, and every sector
// has its own checksum. So a record that a crash tore, which has good sectors of
// an older generation, is never confused with a damaged one, not even the last.
package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"os"
	"slices"
	"syscall"

	"github.com/portd/portd/internal/durable"
)

// A sector is a CRC-32C of the rest of it (4 bytes), its generation (8), the
// first sector of its record (2), that record's length (4), and a part of the record.
const (
	sectorSize  = 512
	headerSize  = 4 + 8 + 2 + 4
	payloadSize = sectorSize - headerSize
	sectors     = 1024
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	generation    uint64
	first, length int
}

func (h header) sectors() int { return (h.length + payloadSize - 1) / payloadSize }

func appendSector(dst []byte, h header, payload []byte) []byte {
	dst = append(dst, make([]byte, sectorSize)...)
	sector := dst[len(dst)-sectorSize:]
	binary.BigEndian.PutUint64(sector[4:], h.generation)
	binary.BigEndian.PutUint16(sector[12:], uint16(h.first))
	binary.BigEndian.PutUint32(sector[14:], uint32(h.length))
	copy(sector[headerSize:], payload)
	binary.BigEndian.PutUint32(sector, crc32.Checksum(sector[4:], castagnoli))
	return dst
}

func readHeader(sector []byte) (_ header, intact bool) {
	h := header{binary.BigEndian.Uint64(sector[4:]), int(binary.BigEndian.Uint16(sector[12:])), int(binary.BigEndian.Uint32(sector[14:]))}
	return h, binary.BigEndian.Uint32(sector) == crc32.Checksum(sector[4:], castagnoli)
}

// Create makes a journal whose sectors are all of generation 0.
func Create(path string) error {
	return durable.WriteFile(path, bytes.Repeat(appendSector(nil, header{}, nil), sectors))
}

// Read returns the records of a generation, but for a last one that a crash tore.
// It fails on any damage.
func Read(path string, generation uint64) (records [][]byte, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(data) != sectors*sectorSize {
		return nil, fmt.Errorf("it has %d bytes, not %d", len(data), sectors*sectorSize)
	}
	var record []byte
	for place, first := 0, 0; place < sectors; place++ {
		sector := data[place*sectorSize:][:sectorSize]
		switch h, intact := readHeader(sector); {
		case !intact:
			return nil, fmt.Errorf("sector %d does not match its checksum, and may hold a log entry", place)
		case h.generation > generation:
			return nil, errors.New("it is newer than the log that it continues")
		case h.generation < generation:
		case h.first != first:
			// A record is written only once the one before it is on disk.
			return nil, fmt.Errorf("the log entry at sector %d is missing, though a later one is there", first)
		default:
			if record = append(record, sector[headerSize:]...); len(record) >= h.length {
				records, record, first = append(records, record[:h.length]), nil, first+h.sectors()
			}
		}
	}
	return records, nil
}

// Writer appends to a journal. It is not safe for concurrent use.
type Writer struct {
	file       *os.File
	generation uint64
	next       int // sector
	// direct says that writes bypass the page cache, which spares a sync a tenth of its
	// time and a fifth of its CPU. The kernel then wants buffer to be aligned.
	direct bool
	buffer []byte
}

// OpenWriter returns a Writer, which has no room before its first [Writer.Begin].
func OpenWriter(path string) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	return &Writer{file: file, next: sectors, direct: setDirect(file, true) == nil}, nil
}

// Begin starts over, and gives up all records. The generation must be higher
// than any before, and durable where the next [Read] will get it.
func (w *Writer) Begin(generation uint64) { w.generation, w.next = generation, 0 }

// Append makes a record durable, or does nothing if it does not fit.
func (w *Writer) Append(record []byte) (fits bool, err error) {
	h := header{w.generation, w.next, len(record)}
	if w.next+h.sectors() > sectors {
		return false, nil
	}
	if size := h.sectors() * sectorSize; cap(w.buffer) < size {
		w.buffer = make([]byte, 1<<bits.Len(uint(size-1))) // Go aligns such a size to a sector
	}
	w.buffer = w.buffer[:0]
	for payload := range slices.Chunk(record, payloadSize) {
		w.buffer = appendSector(w.buffer, h, payload)
	}
	if err := w.write(); err != nil {
		return true, err
	}
	w.next += h.sectors()
	return true, syncData(w.file)
}

func (w *Writer) write() error {
	_, err := w.file.WriteAt(w.buffer, int64(w.next)*sectorSize)
	// A disk with larger sectors refuses a direct write, before it has begun.
	if w.direct && errors.Is(err, syscall.EINVAL) && setDirect(w.file, false) == nil {
		w.direct = false
		return w.write()
	}
	return err
}

// Used returns the share of the journal that this generation has taken.
func (w *Writer) Used() float64 { return float64(w.next) / sectors }

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }
