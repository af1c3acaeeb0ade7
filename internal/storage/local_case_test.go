package storage

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func mkdirIgnoringCase(path string, mode fs.FileMode) error {
	siblings, _ := os.ReadDir(filepath.Dir(path))
	for _, sibling := range siblings {
		if strings.EqualFold(sibling.Name(), filepath.Base(path)) {
			return fs.ErrExist
		}
	}
	return os.Mkdir(path, mode)
}

func TestFoldersThatDifferOnlyInCaseAreNotMerged(t *testing.T) {
	root := t.TempDir()
	var first, second spellings // as in two processes
	for _, step := range []struct {
		process *spellings
		key     string
		refused bool
	}{
		{&first, "p=North/q=a/file", false},
		{&first, "p=north/q=a/file", true},
		{&second, "p=North/q=A/file", true},
		{&second, "p=North/q=a/other", false},
		{&second, "P=NORTH", false},
	} {
		err := step.process.makeExactly(root, step.key, mkdirIgnoringCase)
		if (err != nil) != step.refused || err != nil && !strings.Contains(err.Error(), "ignores case") {
			t.Errorf("%s: got %v", step.key, err)
		}
	}
}
