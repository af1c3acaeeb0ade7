package storage_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ingest/internal/storage"
)

func keys(t *testing.T, store storage.Store) (all []string) {
	t.Helper()
	for info, err := range store.List(t.Context(), storage.ListOptions{}) {
		check(t, err)
		all = append(all, info.Key)
	}
	return all
}

func limit(t *testing.T, resource int, value uint64) {
	var old unix.Rlimit
	check(t, unix.Getrlimit(resource, &old))
	check(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: value, Max: old.Max}))
	t.Cleanup(func() { check(t, unix.Setrlimit(resource, &old)) })
}

func TestReadingCreatesNothing(t *testing.T) {
	root := filepath.Join(t.TempDir(), "table")
	store := open(t, root, storage.Options{})
	if _, _, err := store.Get(t.Context(), "a/b"); !errors.Is(err, storage.ErrNotFound) || keys(t, store) != nil {
		t.Error(err)
	}
	check(t, store.Delete(t.Context(), "a/b"))
	if _, err := os.Stat(root); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the root was made: %v", err)
	}
}

func TestNamesThatCannotBeFilesAreRefused(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "table"), storage.Options{})
	check(t, store.Put(t.Context(), "file", nil))
	for _, key := range []string{"../x", "a/../../x", "/x", "", "file/x", strings.Repeat("p", 256) + "/x"} {
		_, err := store.Stage(t.Context(), key)
		if putErr := store.Put(t.Context(), key, nil); !errors.Is(err, storage.ErrRefused) || !errors.Is(putErr, storage.ErrRefused) {
			t.Errorf("%q: stage gives %v, put gives %v", key, err, putErr)
		}
	}
	long := strings.Repeat("é", 120) + "/" + strings.Repeat("f", 100)
	ticket := stage(t, store, long, []byte("rows"))
	check(t, store.Reveal(t.Context(), ticket))
	if got := keys(t, store); !slices.Equal(got, []string{"file", long}) {
		t.Errorf("the store holds %q", got)
	}
}

func TestAPlainFolderGetsOnlyItsFile(t *testing.T) {
	root := t.TempDir()
	store := open(t, root, storage.Options{Plain: true})
	for _, text := range []string{"old", "new"} {
		check(t, store.Reveal(t.Context(), stage(t, store, "out.csv", []byte(text))))
	}
	data, _, err := store.Get(t.Context(), "out.csv")
	if entries, _ := os.ReadDir(root); err != nil || string(data) != "new" || len(entries) != 1 {
		t.Errorf("the folder holds %v, and the file %q, %v", entries, data, err)
	}
}

func TestAnEditInPlaceIsNoticed(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, "in.csv")
	check(t, os.WriteFile(path, []byte("one"), 0o600))
	store := open(t, root, storage.Options{Input: true})
	file, err := store.Open(t.Context(), storage.Info{Key: "in.csv"})
	check(t, err)
	time.Sleep(20 * time.Millisecond) // a tick of the kernel's file clock
	check(t, os.WriteFile(path, []byte("two"), 0o600))
	check(t, os.Chtimes(path, time.Time{}, file.Info().Modified))
	if _, err := file.ReadAt(make([]byte, 3), 0); !errors.Is(err, storage.ErrChanged) {
		t.Errorf("reading gives %v", err)
	}
	check(t, file.Close())
}

func TestListingFollowsLinks(t *testing.T) {
	root, other := t.TempDir(), t.TempDir()
	check(t, errors.Join(
		os.WriteFile(filepath.Join(other, "f"), nil, 0o600),
		os.Symlink(other, filepath.Join(root, "folder")),
		os.Symlink(root, filepath.Join(other, "loop")),
		os.Symlink("nowhere", filepath.Join(root, "broken")),
		unix.Mkfifo(filepath.Join(root, "pipe"), 0o600),
	))
	store := open(t, root, storage.Options{Input: true})
	if got := keys(t, store); !slices.Equal(got, []string{"broken", "folder/f", "pipe"}) {
		t.Errorf("listed %q", got)
	}
	if _, err := store.Open(t.Context(), storage.Info{Key: "pipe"}); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("opening a pipe gives %v", err)
	}
}

func TestCreateManyKeepsWhatIsThere(t *testing.T) {
	store := open(t, t.TempDir(), storage.Options{})
	check(t, store.Put(t.Context(), "a/x/m", []byte("old")))
	check(t, store.(storage.ManyCreator).CreateMany(t.Context(), []string{"a/x/m", "a/y/m", "b/y/m"}, []byte("new")))
	check(t, store.Put(t.Context(), "a/y/m", []byte("newer")))
	for key, want := range map[string]string{"a/x/m": "old", "a/y/m": "newer", "b/y/m": "new"} {
		if data, _, err := store.Get(t.Context(), key); err != nil || string(data) != want {
			t.Errorf("%s holds %q, %v; want %q", key, data, err, want)
		}
	}
	if got := keys(t, store); len(got) != 3 {
		t.Errorf("listed %q", got)
	}
}

func TestManyUploadsNeedFewDescriptors(t *testing.T) {
	store := open(t, t.TempDir(), storage.Options{})
	held, err := os.ReadDir("/dev/fd") // by other tests' connections
	check(t, err)
	limit(t, unix.RLIMIT_NOFILE, uint64(len(held))+100)
	uploads := make([]storage.Upload, 300)
	for i := range uploads {
		var err error
		uploads[i], err = store.Stage(t.Context(), fmt.Sprintf("p=%d/f", i))
		check(t, err)
		_, err = fmt.Fprint(uploads[i], "p=")
		check(t, err)
	}
	var group errgroup.Group
	for i, upload := range uploads {
		group.Go(func() error {
			_, writeErr := fmt.Fprintf(upload, "%d/f", i)
			ticket, err := upload.Finish()
			return errors.Join(writeErr, err, store.Reveal(t.Context(), ticket))
		})
	}
	check(t, group.Wait())
	found := keys(t, store)
	for _, key := range found {
		if data, _, err := store.Get(t.Context(), key); err != nil || string(data) != key {
			t.Fatalf("%s holds %q, %v", key, data, err)
		}
	}
	if len(found) != len(uploads) {
		t.Errorf("%d files of %d", len(found), len(uploads))
	}
}

// A limit on file size stands in for a full disk.
func TestAWriteWithNoRoomIsRefusedAndLeavesNothing(t *testing.T) {
	root := t.TempDir()
	store := open(t, root, storage.Options{})
	const room = 1 << 20
	limit(t, unix.RLIMIT_FSIZE, room)
	_, createErr := store.Create(t.Context(), "k", make([]byte, room+1))
	upload, err := store.Stage(t.Context(), "f")
	check(t, err)
	_, writeErr := upload.Write(make([]byte, room+1))
	_, finishErr := upload.Finish()
	for _, err := range []error{createErr, writeErr, finishErr} {
		if !errors.Is(err, storage.ErrRefused) || !errors.Is(err, unix.EFBIG) {
			t.Errorf("got %v", err)
		}
	}
	if left, err := filepath.Glob(filepath.Join(root, ".hoodie/.ingest/*/*")); err != nil || left != nil || keys(t, store) != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// A process that is stopped just before its last step has left these files, and will rename them when it wakes.
func TestAStoppedProcessNeitherBlocksNorLandsLate(t *testing.T) {
	root := t.TempDir()
	store := open(t, root, storage.Options{})
	version, err := store.Create(t.Context(), "head", []byte("one"))
	check(t, err)
	mark, pin := filepath.Join(root, ".hoodie/.ingest/scratch/mark-head~X"), filepath.Join(root, ".hoodie/.ingest/scratch/pin-head~X")
	check(t, os.WriteFile(mark, []byte("sleeper"), 0o600))
	_, err = store.Swap(t.Context(), "head", version, []byte("two"))
	check(t, err)
	if err := os.Rename(mark, filepath.Join(root, "head")); err == nil {
		t.Error("the sleeper's swap overwrote a later one")
	}

	check(t, os.Link(filepath.Join(root, "head"), pin))
	check(t, store.Delete(t.Context(), "other"))
	if _, err := os.Stat(pin); err != nil {
		t.Errorf("a copy was broken off while its source is there: %v", err)
	}
	check(t, store.Delete(t.Context(), "head"))
	if err := os.Rename(pin, filepath.Join(root, "copy")); err == nil {
		t.Error("the sleeper's copy landed after its source was deleted")
	}
}

func BenchmarkLocalFilesInNewFolders(b *testing.B) {
	data := noise(4096)
	for b.Loop() {
		store := open(b, b.TempDir(), storage.Options{})
		var group errgroup.Group
		group.SetLimit(32)
		for i := range 2500 {
			group.Go(func() error {
				if err := store.Reveal(b.Context(), stage(b, store, fmt.Sprintf("p=%d/f", i), data)); err != nil {
					return err
				}
				_, err := store.Create(b.Context(), fmt.Sprintf("p=%d/meta", i), data[:50])
				return err
			})
		}
		check(b, group.Wait())
	}
}

func TestALargeFolderIsListedInOrder(t *testing.T) {
	root := t.TempDir()
	var want []storage.Info
	for i := range 2500 {
		info := storage.Info{Key: fmt.Sprintf("%04d", i), Size: int64(i % 7), Direct: i%700 != 699}
		if path := filepath.Join(root, info.Key); info.Direct {
			check(t, os.WriteFile(path, make([]byte, info.Size), 0o666))
		} else {
			check(t, os.Symlink(fmt.Sprintf("%04d", info.Size), path))
		}
		want = append(want, info)
	}
	var got []storage.Info
	for info, err := range open(t, root, storage.Options{}).List(t.Context(), storage.ListOptions{}) {
		check(t, err)
		got = append(got, storage.Info{Key: info.Key, Size: info.Size, Direct: info.Direct})
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %d of %d files, or not as they are", len(got), len(want))
	}
}
