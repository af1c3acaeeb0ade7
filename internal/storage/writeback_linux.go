//go:build amd64 || arm64

package storage

import (
	"os"
	"syscall"
	_ "unsafe" // for linkname

	"golang.org/x/sys/unix"
)

// startWriteBack sends a range to the disk without waiting, so that the final fsync has little left to do.
func startWriteBack(file *os.File, offset, length int64) {
	_ = waitForDisk(file, unix.SYS_SYNC_FILE_RANGE, uintptr(offset), uintptr(length), unix.SYNC_FILE_RANGE_WRITE) // fsync reports any fault
}

// syncBesideWork is file.Sync for when other goroutines have work to do.
func syncBesideWork(file *os.File) error { return waitForDisk(file, unix.SYS_FSYNC, 0, 0, 0) }

// waitForDisk makes a system call on a file, and lets another goroutine run at once. In an ordinary
// call a goroutine keeps its processor until the runtime notices, which idles a core for up to 20 ms.
func waitForDisk(file *os.File, call, a, b, c uintptr) error {
	raw, err := file.SyscallConn()
	errno := unix.EINTR
	for errno == unix.EINTR && err == nil {
		err = raw.Control(func(fd uintptr) { errno = blockingCall(call, fd, a, b, c) })
	}
	if err == nil && errno != 0 {
		return &os.PathError{Op: "sync", Path: file.Name(), Err: errno}
	}
	return err
}

//go:nosplit
//go:norace
func blockingCall(call, fd, a, b, c uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(call, fd, a, b, c, 0, 0)
	exitsyscall()
	return errno
}

// The runtime promises to keep these two for outside use: go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
