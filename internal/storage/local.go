package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Folders that the local store keeps for itself, and leaves out of listings.
const (
	stageFolder   = ".hoodie/.ingest/stage"
	scratchFolder = ".hoodie/.ingest/scratch"
)

// descriptors bounds the files that local requests of this process hold open at once.
var descriptors = make(slots, 48)

// slots is a counting semaphore.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return refusal{err}
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return refusal{ctx.Err()}
	}
}

func (s slots) tryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) give() { <-s }

// local is a Store on a POSIX file system with hard links. It takes no file lock.
type local struct {
	root      string
	staging   string // the folder of staged files
	input     bool
	folders   folders
	unsynced  unsyncedTickets
	spellings spellings
	// naming is held to add a staged file. The kernel would make the callers take turns too, but spinning.
	naming sync.Mutex
}

func (l *local) URL() string    { return l.root }
func (l *local) Now() time.Time { return time.Now() }

// path maps a key to a file name that cannot leave the root.
func (l *local) path(key string) (string, error) {
	for segment := range strings.SplitSeq(key, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return "", refusal{fmt.Errorf("%q is not the name of a file under %s", key, l.root)}
		}
	}
	return filepath.Join(l.root, key), nil
}

// begin resolves a key and takes a descriptor slot, which the caller gives back.
func (l *local) begin(ctx context.Context, key string) (string, error) {
	path, err := l.path(key)
	if err != nil {
		return "", err
	}
	return path, descriptors.take(ctx)
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// failure classifies an error that struck before the request changed anything.
func failure(path string, err error) error {
	if absent(err) {
		return fmt.Errorf("%s: %w", path, ErrNotFound)
	}
	return refusal{err}
}

func statPath(path string) (unix.Stat_t, error) { return statWith(unix.Stat, path) }

func statWith(call func(string, *unix.Stat_t) error, path string) (unix.Stat_t, error) {
	var stat unix.Stat_t
	err := call(path, &stat)
	for errors.Is(err, unix.EINTR) {
		err = call(path, &stat)
	}
	if err != nil {
		return stat, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return stat, nil
}

func statFile(file *os.File) (unix.Stat_t, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return stat, &fs.PathError{Op: "stat", Path: file.Name(), Err: err}
	}
	return stat, nil
}

// version joins inode, size and time. Our writes set that time to the nanosecond, so a reused inode differs.
func (l *local) version(stat *unix.Stat_t) Version {
	text := strconv.AppendUint(make([]byte, 0, 64), stat.Ino, 36)
	text = strconv.AppendInt(append(text, '-'), stat.Size, 36)
	text = strconv.AppendInt(append(text, '-'), stat.Mtim.Nano(), 36)
	if l.input {
		text = strconv.AppendInt(append(text, '-'), stat.Ctim.Nano(), 36)
	}
	return Version(text)
}

func (l *local) info(key string, stat *unix.Stat_t) Info {
	return Info{Key: key, Size: stat.Size, Modified: time.Unix(stat.Mtim.Unix()), Version: l.version(stat)}
}

// regular fails unless path is a plain file. A folder is no object, as on S3.
func regular(path string, stat *unix.Stat_t) error {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return nil
	case unix.S_IFDIR:
		return fmt.Errorf("%s is a folder: %w", path, ErrNotFound)
	}
	return refusal{fmt.Errorf("%s is not a regular file", path)}
}

func (l *local) Stat(ctx context.Context, key string) (Info, error) {
	path, err := l.path(key)
	if err != nil {
		return Info{}, err
	}
	if err := ctx.Err(); err != nil {
		return Info{}, refusal{err}
	}
	stat, err := statPath(path)
	if err != nil {
		return Info{}, failure(path, err)
	}
	if err := regular(path, &stat); err != nil {
		return Info{}, err
	}
	return l.info(key, &stat), nil
}

func (l *local) Get(ctx context.Context, key string) ([]byte, Info, error) {
	path, err := l.begin(ctx, key)
	if err != nil {
		return nil, Info{}, err
	}
	defer descriptors.give()
	file, err := l.open(key, path)
	if err != nil {
		return nil, Info{}, err
	}
	data := make([]byte, file.info.Size)
	_, err = io.ReadFull(file.file, data)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, Info{}, fmt.Errorf("read %s: %w", path, err)
	}
	return data, file.info, nil
}

func (l *local) Open(ctx context.Context, object Info) (File, error) {
	path, err := l.path(object.Key)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, refusal{err}
	}
	file, err := l.open(object.Key, path)
	if err != nil {
		return nil, err
	}
	if object.Version != "" && object.Version != file.info.Version {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, ErrChanged), file.Close())
	}
	return file, nil
}

func (l *local) open(key, path string) (*localFile, error) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, failure(path, err)
	}
	stat, err := statFile(file)
	if err == nil {
		err = regular(path, &stat)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &localFile{store: l, file: file, info: l.info(key, &stat)}, nil
}

type localFile struct {
	store *local
	file  *os.File
	info  Info
}

func (f *localFile) Info() Info   { return f.info }
func (f *localFile) Close() error { return f.file.Close() }

// ReadAt checks the version after reading, so that it never returns bytes of an edit in place.
func (f *localFile) ReadAt(p []byte, offset int64) (int, error) {
	n, readErr := f.file.ReadAt(p, offset)
	stat, err := statFile(f.file)
	if err != nil {
		return 0, errors.Join(readErr, err)
	}
	if f.store.version(&stat) != f.info.Version {
		return 0, fmt.Errorf("%s: %w", f.file.Name(), ErrChanged)
	}
	return n, readErr
}
