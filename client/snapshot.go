package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/portd/portd/api"
)

func snapshotRequest() request {
	return request{method: http.MethodGet, path: "/v1/cluster/snapshot", timeout: noTimeout}
}

// Snapshot returns a backup file of the cluster. For a large cluster, prefer [Client.SnapshotTo].
func (c *Client) Snapshot(ctx context.Context) ([]byte, error) {
	return c.send(ctx, snapshotRequest())
}

// SnapshotTo writes a backup file of the cluster to w as it arrives. It retries only until the
// answer begins. If the transfer breaks off later, it fails with [api.ErrUnavailable], and what
// it has written is of no use. An error of w is returned as it is.
func (c *Client) SnapshotTo(ctx context.Context, w io.Writer) error {
	var copyErr error
	r := snapshotRequest()
	r.stream = func(host string, body io.Reader) { _, copyErr = io.Copy(w, backupBody{host, body}) }
	if _, err := c.send(ctx, r); err != nil {
		return err
	}
	return copyErr
}

// backupBody marks its errors, to tell them from those of the writer that it is copied to.
type backupBody struct {
	host string
	body io.Reader
}

func (b backupBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &unanswered{api.ErrUnavailable, fmt.Errorf("the backup from portd at %s broke off: %w", b.host, err)}
	}
	return n, err
}
