package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
)

var errChecksum = errors.New("it does not match its checksum: it is truncated or altered")

// summedReader reads a file without the checksum that ends it. It returns io.EOF only if that
// matches, and errChecksum otherwise. Its first error is final.
type summedReader struct {
	file *bufio.Reader
	sum  hash.Hash
	// offset counts the bytes that it has returned.
	offset int64
	err    error
}

func newSummedReader(file io.Reader) *summedReader {
	return &summedReader{file: bufio.NewReaderSize(file, 2*copyBuffer), sum: sha256.New()}
}

// Read stays the length of a checksum behind the file, as nothing else says where that begins.
func (r *summedReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	ahead, err := r.file.Peek(sha256.Size + 1)
	if err != nil {
		if errors.Is(err, io.EOF) && !bytes.Equal(ahead, r.sum.Sum(nil)) {
			err = errChecksum
		}
		r.err = err
		return 0, err
	}
	n, _ := r.file.Read(p[:min(len(p), r.file.Buffered()-sha256.Size)]) // cannot fail: the bytes are buffered
	r.sum.Write(p[:n])
	r.offset += int64(n)
	return n, nil
}
