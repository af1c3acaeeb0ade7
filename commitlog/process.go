package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/zeebo/xxh3"
)

// Process identifies a writer.
type Process struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Machine is equal for processes that can see each other's pids.
	Machine string `json:"machine"`
}

func (p Process) String() string { return fmt.Sprintf("%s (pid %d)", p.Host, p.PID) }

func thisProcess() Process {
	// Containers may share a host name, so Linux adds the boot and the pid namespace.
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return Process{Host: host, PID: os.Getpid(), Machine: strconv.FormatUint(xxh3.HashString(host+string(boot)+namespace), 16)}
}

// outlived reports whether other ran beside p and has ended.
func (p Process) outlived(other Process) bool {
	if other.Machine != p.Machine || other.PID <= 0 {
		return false
	}
	process, err := os.FindProcess(other.PID)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	if errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone) {
		return true
	}
	// A killed process still takes signals until its parent collects it.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(other.PID) + "/stat")
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z"))
}
