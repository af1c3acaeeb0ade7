package jobs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ingest"
	"ingest/internal/storage"
	"ingest/pipeline/source"
	"ingest/pipeline/spec"
)

// Leave is what a worker lets its jobs do.
type Leave struct {
	// Roots are the folders and s3:// prefixes that jobs may read and write, unless AnyPath is set.
	Roots    []string
	AnyPath  bool
	Commands bool
}

func (l Leave) parseRoots() ([]storage.Location, error) {
	if len(l.Roots) == 0 && !l.AnyPath {
		return nil, errors.New("say where jobs may read and write: --root FOLDER or --root s3://BUCKET/PREFIX, or else --allow-any-path")
	}
	roots := make([]storage.Location, len(l.Roots))
	for i, root := range l.Roots {
		var err error
		if roots[i], err = storage.ParseLocation(root); err != nil {
			return nil, fmt.Errorf("--root: %w", err)
		}
	}
	return roots, nil
}

// host is the worker's machine as one job sees it. It implements ingest.Host.
type host struct {
	*secrets
	roots   []storage.Location
	anyPath bool
	// dir is a folder or an s3:// URL.
	dir   string
	files map[string]string
}

func (h *host) Locate(location string, isPattern bool) (string, error) {
	if location == source.Stdin && isPattern {
		return "", &ingest.OptionError{Err: errStdin}
	}
	usable := location
	if !filepath.IsAbs(location) && !strings.Contains(location, ":/") {
		dir := strings.TrimSuffix(h.dir, "/") + "/"
		location, usable = dir+location, dir+location
		if _, err := os.Lstat(location); isPattern && err != nil {
			usable = escapeGlob(dir) + location[len(dir):]
		}
	}
	if err := h.Admit(location); err != nil {
		return "", err
	}
	// Only the cleaned path was admitted: the system would follow a link before the ".." after it.
	place, err := storage.ParseLocation(usable)
	if err != nil || place.Bucket != "" {
		return usable, err
	}
	return place.Path, nil
}

func escapeGlob(path string) string {
	return strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace(path)
}

func (h *host) Admit(name string) error {
	place, err := storage.ParseLocation(name)
	if err != nil || h.anyPath {
		return err
	}
	if place, err = resolve(place); err != nil {
		return err
	}
	for _, root := range h.roots {
		if root, err := resolve(root); err == nil && contains(root, place) {
			return nil
		}
	}
	return fmt.Errorf("%s is outside the worker's roots, and so %w; name it in --root, or pass --allow-any-path", name, ingest.ErrNotAllowed)
}

func contains(root, place storage.Location) bool {
	folder := strings.TrimSuffix(root.Path, "/")
	// Some stores and proxies resolve ".." in a key.
	return root.Bucket == place.Bucket && !slices.Contains(strings.Split(place.Path, "/"), "..") &&
		(folder == "" || place.Path == folder || strings.HasPrefix(place.Path, folder+"/"))
}

// resolve follows the links in as much of a local path as exists.
func resolve(place storage.Location) (storage.Location, error) {
	if place.Bucket != "" {
		return place, nil
	}
	existing := place.Path
	for existing != "/" {
		if _, err := os.Lstat(existing); err == nil {
			break
		}
		existing = filepath.Dir(existing)
	}
	resolved, err := filepath.EvalSymlinks(existing)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is a link that leads nowhere", existing)
	}
	return storage.Location{Path: filepath.Join(resolved, place.Path[len(existing):])}, err
}

// ReadFile turns to the worker's disk for a file whose name only the run could tell.
func (h *host) ReadFile(path string) (*spec.File, error) {
	if text, sent := h.files[path]; sent {
		return spec.Parse(path, text)
	}
	located, err := h.Locate(path, false)
	if err != nil {
		return nil, err
	}
	return spec.ReadFile(located)
}
