package batch

import (
	"os"

	"golang.org/x/sys/unix"
)

// createNameless makes a file that has no name even for a moment, where the file system can.
func createNameless(dir string) (*os.File, error) {
	if file, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600); err == nil {
		return file, nil
	}
	return createAndUnlink(dir)
}
