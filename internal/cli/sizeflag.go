package cli

import (
	"errors"
	"math"

	"github.com/dustin/go-humanize"
)

// sizeFlag is a number of bytes, with or without a unit.
type sizeFlag int64

func (*sizeFlag) Type() string { return "size" }

func (f *sizeFlag) String() string { return humanize.IBytes(uint64(*f)) }

func (f *sizeFlag) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 {
		return errors.New("it is not a size, such as 500MiB or 2GiB")
	}
	*f = sizeFlag(bytes)
	return nil
}
