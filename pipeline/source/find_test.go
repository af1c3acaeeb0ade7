package source

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/internal/testenv"
)

var tree = []string{
	"in/a.csv", "in/b.tsv", "in/r[1].csv", "in/_2024.csv", "in/_SUCCESS", "in/.a.csv.crc", "in/~$a.csv",
	"in/x/c.csv", "in/x/deep/d.csv", "in/y/e.csv", "in/_temporary/f.csv", "input.csv",
	"in/table/.hoodie/hoodie.properties", "in/table/p=1/g.csv",
}

func checkFind(t *testing.T, root string) {
	store, err := storage.Open(t.Context(), root, storage.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range tree {
		if err := store.Put(t.Context(), name, []byte("n\n1\n")); err != nil {
			t.Fatal(err)
		}
	}
	for paths, want := range map[string]string{
		"in":                  "in/_2024.csv in/a.csv in/b.tsv in/r[1].csv in/x/c.csv in/x/deep/d.csv in/y/e.csv",
		"in/x/":               "in/x/c.csv in/x/deep/d.csv",
		"in/*.csv":            "in/_2024.csv in/a.csv in/r[1].csv",
		"in/r[1].csv":         "in/r[1].csv",
		"in/[ab].{csv,tsv}":   "in/a.csv in/b.tsv",
		"in/?/*.csv":          "in/x/c.csv in/y/e.csv",
		"in/*/deep/d.csv":     "in/x/deep/d.csv",
		"in/x/**/*.csv":       "in/x/c.csv in/x/deep/d.csv",
		"in/[xy]":             "in/x/c.csv in/x/deep/d.csv in/y/e.csv",
		"in/_SUCCESS":         "in/_SUCCESS",
		"in/y in/a.csv in/y/": "in/y/e.csv in/a.csv",
		"in/*.json":           "no file matches",
		"in/table":            "is a table",
		"in/[":                "valid glob",
	} {
		var typed, names []string
		for path := range strings.FieldsSeq(paths) {
			typed = append(typed, root+"/"+path)
		}
		files, err := Find(t.Context(), typed, FindOptions{})
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v, want %s", paths, err, want)
			}
			continue
		}
		for _, file := range files {
			names = append(names, strings.TrimPrefix(file.Origin.Name, root+"/"))
		}
		if diff := cmp.Diff(want, strings.Join(names, " ")); diff != "" {
			t.Errorf("%s: %s", paths, diff)
		}
	}
}

func TestFindLocal(t *testing.T) { checkFind(t, filepath.Join(t.TempDir(), "root")) }

func TestFindOnS3(t *testing.T) {
	bucket := testenv.MinIO(t)
	bucket.Setenv(t)
	checkFind(t, bucket.URL("root"))
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func findOne(t *testing.T, data []byte) (*File, string) {
	path := filepath.Join(t.TempDir(), "a.csv")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := Find(t.Context(), []string{path}, FindOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return files[0], path
}

func TestDigestIgnoresHowTheFileWasRead(t *testing.T) {
	data := noise(5*digestBlock + 17)
	digestAfter := func(data []byte, reads ...[2]int) [16]byte {
		file, _ := findOne(t, data)
		opened, err := file.open(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, read := range reads {
			if _, err := opened.ReadAt(make([]byte, read[1]), int64(read[0])); err != nil {
				t.Fatal(err)
			}
		}
		sum, err := file.Digest(t.Context())
		if err != nil || opened.Close() != nil {
			t.Fatal(err)
		}
		return sum
	}
	want := digestAfter(data)
	if got := digestAfter(data, [2]int{100, 3 * digestBlock}, [2]int{0, 2 * digestBlock}, [2]int{5 * digestBlock, 17}); got != want {
		t.Errorf("digest after scattered reads is %x, want %x", got, want)
	}
	swapped := bytes.Clone(data)
	copy(swapped, data[digestBlock:2*digestBlock])
	copy(swapped[digestBlock:], data[:digestBlock])
	if digestAfter(swapped) == want {
		t.Error("swapping two blocks kept the digest")
	}
}

func TestFileThatChangesWhileReadFails(t *testing.T) {
	file, path := findOne(t, []byte("n\n1\n"))
	opened, err := file.open(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	if err := os.WriteFile(path, []byte("n\n1\n2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := opened.ReadAt(make([]byte, 4), 0); err == nil || !strings.Contains(err.Error(), "changed while it was being loaded") {
		t.Errorf("got %v", err)
	}
}

type countedFile struct {
	storage.File
	bytes atomic.Int64
}

func (c *countedFile) ReadAt(p []byte, offset int64) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.File.ReadAt(p, offset)
}

func TestReadAheadFetchesEachByteOnce(t *testing.T) {
	data, store := noise(6*partBytes+12345), storetest.NewMemory()
	if err := store.Put(t.Context(), "a", data); err != nil {
		t.Fatal(err)
	}
	object, err := store.Open(t.Context(), storage.Info{Key: "a", Size: int64(len(data))})
	if err != nil {
		t.Fatal(err)
	}
	counted, budget := &countedFile{File: object}, batch.NewBudget(256<<20)
	reader := newReadAhead(counted, budget)
	got := make([]byte, len(data))
	for offset := 0; offset < len(got); offset += 1 << 20 {
		if _, err := io.ReadFull(io.NewSectionReader(reader, int64(offset), 1<<20), got[offset:min(offset+1<<20, len(got))]); err != nil {
			t.Fatal(err)
		}
	}
	if err := reader.Close(); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("read other bytes than were written (%v)", err)
	}
	if counted.bytes.Load() != int64(len(data)) || budget.Used() != 0 {
		t.Errorf("fetched %d bytes of %d, and still holds %d", counted.bytes.Load(), len(data), budget.Used())
	}
}
