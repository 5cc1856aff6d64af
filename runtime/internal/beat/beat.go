// Package beat lets periodic work share its wake-ups, each of which costs a long run more than the work does.
package beat

import "time"

// Next returns the time until the clock is at a multiple of an interval. It is more than zero.
func Next(interval time.Duration) time.Duration {
	return interval - time.Duration(time.Now().UnixNano())%interval
}
