package load

import "syscall"

// sleepUntil bypasses the runtime's timers. Those wait in epoll, in whole
// milliseconds, which would pad every paced latency and flatter the ratio of
// the tail to the median.
func sleepUntil(t instant) {
	for left := t.since(now()); left > 0; left = t.since(now()) {
		span := syscall.NsecToTimespec(int64(left))
		// A valid span fails only when a signal cuts it short; the loop resumes it.
		_ = syscall.Nanosleep(&span, nil)
	}
}
