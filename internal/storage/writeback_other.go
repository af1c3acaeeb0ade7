//go:build !linux || !(amd64 || arm64)

package storage

import "os"

// startWriteBack has no counterpart here: the final fsync does all the work.
func startWriteBack(*os.File, int64, int64) {}

func syncBesideWork(file *os.File) error { return file.Sync() }
