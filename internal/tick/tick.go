// Package tick aligns the periodic work of a member, so that it all falls due at the same
// instants. Waking an idle process costs more than most of that work does.
package tick

import "time"

// Period is the shortest period. Longer ones should be multiples of it.
const Period = 250 * time.Millisecond

// Until returns the time to the wall clock's next multiple of period. That is
// never more than period, whatever is done to the clock.
func Until(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
