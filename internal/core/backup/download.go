package backup

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"

	"github.com/portd/portd/internal/core/cluster"
)

// copyBuffer is how much a Download writes at a time.
const copyBuffer = 64 << 10

// Download is a backup of a live cluster that has yet to be written. Until it is written or
// closed, the leaders keep the views that it is made from.
type Download struct {
	manifest Manifest
	// sources has the snapshot of the meta group, and then those of the shards.
	sources []source
	log     *slog.Logger
}

type source struct {
	size   int64
	stream io.ReadCloser
}

// Size returns the length of the file.
func (d *Download) Size() int64 {
	size := int64(len(d.manifest.head()) + sha256.Size)
	for _, s := range d.sources {
		size += lengthSize + s.size
	}
	return size
}

// Save writes the file, and can do so once. If it fails, it has written less than Size.
func (d *Download) Save(w io.Writer) error {
	return writeFile(w, d.manifest, cluster.Groups(len(d.sources)-1), func(group cluster.Group) (snapshot, error) {
		s := d.sources[group-cluster.Meta]
		return snapshot{size: s.size, save: func(w io.Writer) error { return d.relay(w, group, s) }}, nil
	})
}

// relay is io.CopyN, except that it logs a failure to read. The answer has begun by then, so its
// client cannot be told why it ends.
func (d *Download) relay(w io.Writer, group cluster.Group, s source) error {
	defer s.stream.Close()
	buffer := make([]byte, min(s.size, copyBuffer))
	for left := s.size; left > 0; left -= copyBuffer {
		chunk := buffer[:min(left, copyBuffer)]
		if _, err := io.ReadFull(s.stream, chunk); err != nil {
			d.log.Warn("a backup broke off, as a leader stopped sending", "group", group.String(), "error", err)
			return fmt.Errorf("read %s: %w", group, err)
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the views.
func (d *Download) Close() {
	for _, s := range d.sources {
		if s.stream != nil { // or it failed to open
			_ = s.stream.Close() // cannot fail
		}
	}
}
