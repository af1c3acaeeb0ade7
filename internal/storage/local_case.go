package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// spellings keeps two folders from becoming one on a file system that ignores case, as macOS does by default.
// Readers take a partition's value from its folder, so p=north must not end up in p=North.
type spellings struct {
	probe       sync.Once
	ignoresCase bool

	mu    sync.Mutex
	exact map[string]bool // paths that are known to be spelled so
}

// claim makes the folders of a key where case is ignored, and fails if one exists in another spelling.
// staging must exist.
func (s *spellings) claim(root, staging, key string) error {
	s.probe.Do(func() {
		_, err := os.Stat(filepath.Join(filepath.Dir(staging), strings.ToUpper(filepath.Base(staging))))
		s.ignoresCase = err == nil
	})
	if !s.ignoresCase {
		return nil
	}
	return s.makeExactly(root, key, os.Mkdir)
}

func (s *spellings) makeExactly(parent, key string, mkdir func(string, fs.FileMode) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exact == nil {
		s.exact = map[string]bool{}
	}
	names := strings.Split(key, "/")
	for _, name := range names[:len(names)-1] {
		path := filepath.Join(parent, name)
		if !s.exact[path] {
			if err := s.makeOne(path, mkdir); err != nil {
				return err
			}
		}
		parent = path
	}
	return nil
}

func (s *spellings) makeOne(path string, mkdir func(string, fs.FileMode) error) error {
	if err := mkdir(path, 0o777); !errors.Is(err, fs.ErrExist) {
		s.exact[path] = err == nil
		return err
	}
	siblings, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	for _, sibling := range siblings {
		s.exact[filepath.Join(filepath.Dir(path), sibling.Name())] = true
	}
	if !s.exact[path] {
		return fmt.Errorf("%s: this disk ignores case, and has that folder in another spelling; "+
			"partition by values of one case, or keep the table on a case-sensitive disk", path)
	}
	return nil
}
