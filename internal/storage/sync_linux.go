//go:build amd64 || arm64

package storage

import (
	"os"
	"syscall"
	_ "unsafe" // for linkname

	"golang.org/x/sys/unix"
)

// syncBesideWork is file.Sync, but lets another goroutine run at once. In an ordinary system call
// a goroutine keeps its processor until the runtime notices, which idles a core for up to 20 ms.
func syncBesideWork(file *os.File) error {
	raw, err := file.SyscallConn()
	errno := unix.EINTR
	for errno == unix.EINTR && err == nil {
		err = raw.Control(func(fd uintptr) { errno = blockingSync(fd) })
	}
	if err == nil && errno != 0 {
		return &os.PathError{Op: "sync", Path: file.Name(), Err: errno}
	}
	return err
}

//go:nosplit
//go:norace
func blockingSync(fd uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(unix.SYS_FSYNC, fd, 0, 0, 0, 0, 0)
	exitsyscall()
	return errno
}

// The runtime promises to keep these two for outside use: go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
