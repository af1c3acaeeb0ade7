//go:build !linux || !(amd64 || arm64)

package storage

import "os"

func syncBesideWork(file *os.File) error { return file.Sync() }
