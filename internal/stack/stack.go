// Package stack spares short-lived goroutines the growth of their stacks.
package stack

import "runtime"

// Grow is the first call of a goroutine that goes deep. The runtime would otherwise move its stack
// several times, frame by frame, which costs as much as opening a small file.
//
//go:noinline
func Grow() {
	var frame [12 << 10]byte
	runtime.KeepAlive(&frame)
}
