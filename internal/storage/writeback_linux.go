package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteBack sends a range to the disk without waiting, so that the final fsync has little left to do.
func startWriteBack(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE) // fsync reports any fault
}
