package load

import (
	"errors"
	"time"

	"github.com/portd/portd/api"
)

const repeatPause, repeatFor = 20 * time.Millisecond, time.Minute

// Repeating returns a connection that sends an op again while it fails with a transient error.
// It is for a cluster on a busy machine, where an election would otherwise end the run. It cannot batch or renew.
func Repeating(conn Conn, isTransient func(error) bool) Conn { return repeatingConn{conn, isTransient} }

// IsFromElection reports whether an error is one that portd answers while a shard changes its leader.
// Unlike [api.IsTransient] it leaves out a 429, which a benchmark must report.
func IsFromElection(err error) bool {
	return errors.Is(err, api.ErrUnavailable) || errors.Is(err, api.ErrOutcomeUnknown)
}

type repeatingConn struct {
	Conn
	isTransient func(error) bool
}

func (c repeatingConn) Allocate(node Node, id uint64) (port uint16, err error) {
	_, err = c.repeat(func() (err error) {
		port, err = c.Conn.Allocate(node, id)
		return err
	})
	return port, err
}

func (c repeatingConn) Free(lease Lease) error {
	repeated, err := c.repeat(func() error { return c.Conn.Free(lease) })
	if repeated && errors.Is(err, ErrNotHeld) {
		return nil // an earlier try has freed it
	}
	return err
}

func (c repeatingConn) repeat(op func() error) (repeated bool, err error) {
	for began := now(); ; repeated = true {
		if err = op(); err == nil || !c.isTransient(err) || now().since(began) > repeatFor {
			return repeated, err
		}
		time.Sleep(repeatPause)
	}
}
