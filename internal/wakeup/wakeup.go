// Package wakeup tells a goroutine that it has work.
package wakeup

// Send never blocks. On a channel with a buffer of one, all calls before the next receive count as one.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
