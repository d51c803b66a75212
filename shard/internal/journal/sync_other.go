//go:build !linux

package journal

import (
	"errors"
	"os"
)

func syncData(file *os.File) error { return file.Sync() }

func setDirect(*os.File, bool) error { return errors.ErrUnsupported }
