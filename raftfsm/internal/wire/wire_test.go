package wire_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/portd/portd/raftfsm/internal/wire"
)

// Replicas of all versions must refuse the same commands, and the first release read them with binary.Uvarint.
func TestUintAcceptsWhatUvarintDoes(t *testing.T) {
	for length := range binary.MaxVarintLen64 + 2 {
		for _, filler := range []byte{0x80, 0xd5, 0xff} {
			for last := range 256 {
				data := append(bytes.Repeat([]byte{filler}, length), byte(last))
				want, n := binary.Uvarint(data)
				r := wire.NewReader(string(data))
				if got := r.Uint(); got != want || (r.Close() == nil) != (n > 0) {
					t.Fatalf("Uint of %x = %d, %v; Uvarint = %d, %d", data, got, r.Close(), want, n)
				}
			}
		}
	}
}
