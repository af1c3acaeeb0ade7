package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"ingest/internal/batch"
	"ingest/internal/storage"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// FindOptions says how to reach inputs.
type FindOptions struct {
	Storage storage.Options
	// Stdin and named pipes are copied to Spill.
	Stdin io.Reader
	Spill *batch.SpillDir
	// AllowEmpty lets a path match nothing.
	AllowEmpty bool
	// Admit, if set, may refuse a file by its resolved name.
	Admit func(key string) error
	// Listed holds files that another process has just found, by path, which spares a request for each.
	Listed map[string]Listed
}

// Listed is one version of a file.
type Listed struct {
	Name    string          `json:"name"`
	Size    int64           `json:"size"`
	Version storage.Version `json:"version"`
}

// Find returns the files that paths name, each once, in the order of the paths and then of names.
// A path is a file, a folder or a glob, local or on S3, or Stdin. The caller closes the files.
func Find(ctx context.Context, paths []string, opts FindOptions) ([]*File, error) {
	f := newFinder(opts)
	for _, typed := range paths {
		before := f.matches
		err := f.find(ctx, typed)
		if err == nil && f.matches == before && !opts.AllowEmpty {
			err = fmt.Errorf("no file matches %s; check the path, or pass --allow-empty if that may happen", typed)
		}
		if err != nil {
			return nil, errors.Join(err, CloseAll(f.files))
		}
	}
	return f.files, nil
}

// CloseAll closes every file.
func CloseAll(files []*File) (err error) {
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}

type finder struct {
	opts    FindOptions
	stores  map[string]storage.Store // by bucket
	folders map[string]string        // local folders, with their links resolved
	keys    map[string]bool
	files   []*File
	matches int // counts a file each time that it is named
	// after, if set, keeps listings to the keys above it.
	after string
	// watching leaves out files that are not finished, or not there at the moment.
	watching bool
}

func newFinder(opts FindOptions) *finder {
	opts.Storage.Input = true
	return &finder{opts: opts, stores: map[string]storage.Store{}, folders: map[string]string{}, keys: map[string]bool{}}
}

func (f *finder) find(ctx context.Context, typed string) error {
	if typed == Stdin {
		return f.addStream(ctx, "standard input", func() (io.ReadCloser, error) { return io.NopCloser(f.opts.Stdin), nil })
	}
	if isStream(typed) {
		return f.addStream(ctx, typed, func() (io.ReadCloser, error) { return os.Open(typed) })
	}
	// A name such as report[1].csv is a glob only if nothing is called just that.
	before := f.matches
	whole, err := f.place(ctx, typed)
	if err != nil {
		return err
	}
	if file, ok := f.opts.Listed[typed]; ok {
		return whole.add(storage.Info{Key: whole.root, Size: file.Size, Version: file.Version})
	}
	if err := whole.addLiteral(ctx, whole.root); err != nil || f.matches > before {
		return err
	}
	wildcard := strings.IndexAny(typed, wildcards)
	if wildcard < 0 {
		return nil
	}
	folder := typed[:strings.LastIndexByte(typed[:wildcard], '/')+1]
	pattern := strings.TrimSuffix(typed[len(folder):], "/")
	if !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("%s is neither a file nor a valid glob", typed)
	}
	base, err := f.place(ctx, folder)
	if err != nil {
		return err
	}
	return base.addGlob(ctx, asFolder(base.root), pattern)
}

func isStream(typed string) bool {
	info, err := os.Stat(typed)
	return typed == Stdin || err == nil && (info.Mode().Type()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 || isDescriptor(typed))
}

// isDescriptor reports whether a path means something else in every process.
func isDescriptor(name string) bool {
	return name == "/dev/stdin" || strings.HasPrefix(name, "/dev/fd/") || strings.HasPrefix(name, "/proc/self/fd/")
}

func (f *finder) addStream(ctx context.Context, name string, open func() (io.ReadCloser, error)) error {
	file, err := spool(ctx, name, open, f.opts.Spill)
	if err != nil {
		return err
	}
	f.matches++
	f.files = append(f.files, file)
	return nil
}

// place opens the bucket or file system that a typed path lies in.
func (f *finder) place(ctx context.Context, typed string) (*place, error) {
	spelled := typed
	if typed == "" {
		spelled = "."
	}
	location, err := storage.ParseLocation(spelled)
	if err != nil {
		return nil, err
	}
	store := f.stores[location.Bucket]
	if store == nil {
		top := storage.Location{Bucket: location.Bucket}
		if top.Bucket == "" {
			top.Path = "/"
		}
		if store, err = storage.Open(ctx, top.String(), f.opts.Storage); err != nil {
			return nil, err
		}
		f.stores[location.Bucket] = store
	}
	return &place{finder: f, store: store, bucket: location.Bucket, root: strings.TrimPrefix(location.Path, "/"), typed: typed}, nil
}

// add records an object below a place.
func (p *place) add(object storage.Info) error {
	below := strings.TrimPrefix(object.Key, p.root) + "/" + path.Base(object.Key)
	if p.watching && slices.ContainsFunc(strings.Split(below, "/"), temporary) {
		return nil
	}
	key := storage.Location{Bucket: p.bucket, Path: object.Key}.String()
	if p.bucket == "" {
		var err error
		if key, err = p.resolve("/"+object.Key, object.Direct); p.watching && errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if p.opts.Admit != nil {
		if err := p.opts.Admit(key); err != nil {
			return err
		}
	}
	p.matches++
	if p.keys[key] {
		return nil
	}
	p.keys[key] = true
	p.files = append(p.files, &File{
		Origin: batch.Origin{Name: p.nameOf(object.Key), Key: key},
		Size:   object.Size, Version: object.Version,
		store: p.store, key: object.Key, remote: p.bucket != "",
	})
	return nil
}

// resolve follows the links in a local path, looking at each folder only once.
func (f *finder) resolve(name string, direct bool) (_ string, err error) {
	if !direct {
		if info, err := os.Lstat(name); err != nil {
			return "", err
		} else if info.Mode()&fs.ModeSymlink != 0 {
			return filepath.EvalSymlinks(name)
		}
	}
	folder, base := path.Split(name)
	resolved, ok := f.folders[folder]
	if !ok {
		if resolved, err = filepath.EvalSymlinks(folder); err != nil {
			return "", err
		}
		resolved = asFolder(resolved)
		f.folders[folder] = resolved
	}
	if resolved == folder {
		return name, nil
	}
	return resolved + base, nil
}
