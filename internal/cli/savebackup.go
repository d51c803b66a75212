package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
)

// saveTries is how often a backup to a file is started, if its transfer keeps breaking off.
const saveTries = 3

// backupSource writes a backup file.
type backupSource func(context.Context, io.Writer) error

// saveBackup checks a backup on its way to the destination, so that a bad one never replaces a
// good one.
func saveBackup(ctx context.Context, source backupSource, to destination) (summary backup.Summary, err error) {
	if to.isFile() {
		var stop context.CancelFunc
		ctx, stop = untilInterrupt(ctx)
		defer stop()
	}
	for try := 1; ; try++ {
		var begun bool
		err = to.write(ctx, func(w io.Writer) (err error) {
			summary, begun, err = copyChecked(ctx, source, w)
			return err
		})
		// The client retries until the answer begins. After that, only a file can start again.
		brokeOff := begun && errors.Is(err, api.ErrUnavailable) && ctx.Err() == nil
		if !brokeOff || !to.isFile() || try == saveTries {
			return summary, err
		}
	}
}

// copyChecked passes a backup both to w and to the check. begun says that some of it has arrived.
func copyChecked(ctx context.Context, source backupSource, w io.Writer) (summary backup.Summary, begun bool, _ error) {
	arrived, toCheck := io.Pipe()
	checked := make(chan error, 1)
	go func() {
		var err error
		if summary, err = backup.Inspect(arrived); err != nil {
			err = fmt.Errorf("the backup is no good: %w", err)
		}
		arrived.CloseWithError(err) // which stops the source, if the check ended early
		checked <- err
	}()
	both := io.MultiWriter(toCheck, w)
	sourceErr := source(ctx, writerFunc(func(data []byte) error {
		begun = true
		_, err := both.Write(data)
		return err
	}))
	_ = toCheck.Close() // cannot fail
	checkErr := <-checked
	// If the source has failed, the check can only say that the backup is cut short.
	return summary, begun, cmp.Or(sourceErr, checkErr)
}
