package httpapi

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/internal/core/backup"
)

// snapshot holds its slot only while it opens the backup, so that a client that does not read
// keeps no other out. From then on the backup counts as a large answer: it takes no buffer of its
// size, but its views keep alive whatever later writes replace.
func (h handlers) snapshot(ctx context.Context, c *fasthttp.RequestCtx) error {
	return withSlot(ctx, c, h.reads.snapshots, func(ctx context.Context) error {
		download, err := h.Backups.Open(ctx)
		if err != nil {
			return err
		}
		client, size := connOf(c), int(download.Size())
		if size > smallAnswer {
			if client.answer, err = h.reads.answers.admit(time.Now(), size, client.socket.abort); err != nil {
				download.Close()
				return err
			}
		}
		c.SetContentType("application/octet-stream")
		// With a Content-Length, every HTTP client can tell that a transfer broke off.
		c.SetBodyStream(backupBody{download, client}, size)
		return nil
	})
}

// backupBody is a [fasthttp.BodyWriterTo]. fasthttp calls WriteTo after the handler has returned,
// closes the connection if that fails, and always calls Close.
type backupBody struct {
	download *backup.Download
	client   *conn
}

func (backupBody) SupportsBodyWriteTo() bool { return true }
func (backupBody) Read([]byte) (int, error)  { return 0, errors.ErrUnsupported }

func (b backupBody) WriteTo(w io.Writer) (int64, error) {
	out := steadyWriter{w: w, client: b.client}
	err := b.download.Save(&out)
	return out.written, err
}

func (b backupBody) Close() error {
	b.download.Close()
	return nil
}

// steadyWriter gives each write the time that a whole answer otherwise has. So a client that
// stalls is cut off, but not one that is only slow.
type steadyWriter struct {
	w       io.Writer
	client  *conn
	written int64
}

func (s *steadyWriter) Write(p []byte) (int, error) {
	if err := s.client.SetWriteDeadline(time.Now().Add(transferTimeout)); err != nil {
		return 0, err
	}
	n, err := s.w.Write(p)
	s.written += int64(n)
	return n, err
}
