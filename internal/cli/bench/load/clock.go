package load

import "time"

// An instant is a reading of the monotonic clock. Taking one costs half of
// time.Now, which reads the wall clock too.
type instant time.Duration

var epoch = time.Now()

func now() instant { return instant(time.Since(epoch)) }

func (t instant) add(d time.Duration) instant { return t + instant(d) }

func (t instant) since(earlier instant) time.Duration { return time.Duration(t - earlier) }
