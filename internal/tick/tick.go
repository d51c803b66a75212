// Package tick lines up the periodic work of a process. To wake from idle costs
// more than most of that work does, so all of it should fall due together.
package tick

import "time"

// Period is the shortest period. Longer ones should be multiples of it.
const Period = 250 * time.Millisecond

// Until returns the time to the wall clock's next multiple of period. That is
// never more than period, whatever is done to the clock.
func Until(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
