//go:build !linux

package batch

import "os"

func createNameless(dir string) (*os.File, error) { return createAndUnlink(dir) }
