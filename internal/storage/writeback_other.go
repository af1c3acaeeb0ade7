//go:build !linux

package storage

import "os"

// startWriteBack has no counterpart here: the final fsync does all the work.
func startWriteBack(*os.File, int64, int64) {}
