package journal

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

// used returns a journal at generation 2, all of whose sectors generation 1 has used.
func used(t *testing.T) (path string, w *Writer) {
	path = filepath.Join(t.TempDir(), "journal")
	portdtest.NoError(t, Create(path))
	w = portdtest.Must(OpenWriter(path))(t)
	t.Cleanup(func() { portdtest.NoError(t, w.Close()) })
	w.Begin(1)
	add(t, w, sectors*payloadSize)
	w.Begin(2)
	return path, w
}

func add(t *testing.T, w *Writer, length int) []byte {
	t.Helper()
	record := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(w.next)}).Read(record)
	portdtest.Equal(t, "it fits", portdtest.Must(w.Append(record))(t), true)
	return record
}

func readAs(t *testing.T, data []byte, generation uint64) ([][]byte, error) {
	path := filepath.Join(t.TempDir(), "journal")
	portdtest.NoError(t, os.WriteFile(path, data, 0o600))
	return Read(path, generation)
}

func TestRecordsOfAnyLengthComeBackUntilItIsFull(t *testing.T) {
	path, w := used(t)
	var want [][]byte
	for _, length := range []int{1, payloadSize - 1, payloadSize, payloadSize + 1, (sectors - 6) * payloadSize} {
		want = append(want, add(t, w, length))
	}
	portdtest.Equal(t, "two sectors fit in one", portdtest.Must(w.Append(make([]byte, payloadSize+1)))(t), false)
	want = append(want, add(t, w, 7))
	portdtest.Equal(t, "they are the same", slices.EqualFunc(portdtest.Must(Read(path, 2))(t), want, bytes.Equal), true)
	portdtest.Equal(t, "those of the next generation", len(portdtest.Must(Read(path, 3))(t)), 0)
	_, err := Read(path, 1)
	portdtest.Contains(t, err.Error(), "newer than the log")
}

// A power cut may keep any subset of the sectors of the write in progress.
func TestATornRecordIsDroppedAndNoOther(t *testing.T) {
	path, w := used(t)
	first := add(t, w, payloadSize+1)
	before := portdtest.Must(os.ReadFile(path))(t)
	const start, length = 2, 4
	second := add(t, w, length*payloadSize)
	after := portdtest.Must(os.ReadFile(path))(t)

	for kept := range 1 << length {
		torn, want := slices.Clone(before), [][]byte{first}
		for i := range length {
			if at := (start + i) * sectorSize; kept>>i&1 == 1 {
				copy(torn[at:], after[at:at+sectorSize])
			}
		}
		if kept == 1<<length-1 {
			want = append(want, second)
		}
		portdtest.Equal(t, "the records", portdtest.Must(readAs(t, torn, 2))(t), want)
	}
}

func TestDamageIsNeverTakenForATear(t *testing.T) {
	path, w := used(t)
	before := portdtest.Must(os.ReadFile(path))(t)
	add(t, w, payloadSize+1)
	add(t, w, 1)
	intact := portdtest.Must(os.ReadFile(path))(t)

	for _, at := range []int{0, 11, 13, 17, headerSize, sectorSize + headerSize, 2*sectorSize + 11, 2*sectorSize + headerSize} {
		flipped := slices.Clone(intact)
		flipped[at] ^= 2
		_, err := readAs(t, flipped, 2)
		portdtest.Contains(t, err.Error(), "checksum")
	}
	for _, at := range []int{0, sectorSize} {
		lost := slices.Clone(intact)
		copy(lost[at:], before[at:at+sectorSize])
		_, err := readAs(t, lost, 2)
		portdtest.Contains(t, err.Error(), "is missing")
	}
}

func TestWritesOfAnyLengthStayDirect(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	portdtest.NoError(t, Create(path))
	w := portdtest.Must(OpenWriter(path))(t)
	defer w.Close()
	w.Begin(1)
	if add(t, w, 1); !w.direct {
		portdtest.Lacks(t, "Linux, and a TMPDIR on a disk with sectors of 512 bytes")
	}
	for length := 2; length < 200*payloadSize; length += length / 2 {
		add(t, w, length)
	}
	portdtest.Equal(t, "whether writes are direct", w.direct, true)
}

func TestAWriteThatCannotBeDirectGoesThroughTheCache(t *testing.T) {
	path, w := used(t)
	w.buffer = make([]byte, 2*sectorSize)[1:] // which is refused as on a disk with larger sectors
	want := [][]byte{add(t, w, 7), add(t, w, 8)}
	portdtest.Equal(t, "the records", portdtest.Must(Read(path, 2))(t), want)
}
