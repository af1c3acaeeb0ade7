package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/internal/testenv"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

var uploadStarted = answer("<InitiateMultipartUploadResult><UploadId>id</UploadId></InitiateMultipartUploadResult>")

func TestManyOpenUploadsStayWithinTheBudget(t *testing.T) {
	bucket := testenv.MinIO(t)
	bucket.Setenv(t)
	budget := batch.NewCheckedBudget(t, 4<<20)
	store := open(t, bucket.URL("t"), storage.Options{Budget: budget, SpillDir: t.TempDir()})
	const step = 100_003
	data := noise(7 * step)
	uploads := make([]storage.Upload, 20)
	for offset := 0; offset < len(data); offset += step {
		for i := range uploads {
			var err error
			if offset == 0 {
				uploads[i], err = store.Stage(t.Context(), fmt.Sprint(i))
				check(t, err)
			}
			_, err = uploads[i].Write(data[offset+i : offset+step])
			check(t, err)
			if used := budget.Used(); used > budget.Limit()/2 {
				t.Fatalf("parts hold %d bytes of %d", used, budget.Limit())
			}
		}
	}
	for i, upload := range uploads {
		ticket, err := upload.Finish()
		check(t, err)
		check(t, store.Reveal(t.Context(), ticket))
		var want []byte
		for offset := 0; offset < len(data); offset += step {
			want = append(want, data[offset+i:offset+step]...)
		}
		if got, _, err := store.Get(t.Context(), ticket.Key); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("file %d differs: %v", i, err)
		}
	}
}

func TestASmallUploadTakesLittleMemory(t *testing.T) {
	serve(t, uploadStarted, answer(""))
	budget := batch.NewCheckedBudget(t, 256<<20)
	upload, err := open(t, "s3://bucket", storage.Options{Budget: budget}).Stage(t.Context(), "f")
	check(t, err)
	_, err = upload.Write(noise(10_000))
	check(t, err)
	if used := budget.Used(); used > 32<<10 {
		t.Errorf("10 kB hold %d bytes", used)
	}
	_, err = upload.Finish()
	check(t, err)
}

func TestAFailedPartFailsTheUpload(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		server := serve(t, uploadStarted, hangUp, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				w.WriteHeader(http.StatusNoContent)
				return
			}
			refuse(507, "XMinioStorageFull")(w, r)
		})
		upload, err := open(t, "s3://bucket", storage.Options{Budget: batch.NewCheckedBudget(t, 64<<20)}).Stage(t.Context(), "f")
		check(t, err)
		_, writeErr := upload.Write(make([]byte, 5<<20+1))
		_, err = upload.Finish()
		if err == nil || !strings.Contains(err.Error(), "XMinioStorageFull") {
			t.Errorf("got %v, then %v", writeErr, err)
		}
		check(t, upload.Abort())
		// A part that was cancelled on its way may reach the server later still.
		aborts := func(r *http.Request) bool {
			return r.Method == http.MethodDelete && r.URL.Query().Get("uploadId") == "id"
		}
		if !slices.ContainsFunc(server.seen(), aborts) {
			t.Error("the upload was left open")
		}
	})
}

func TestRealServerNamesWhatIsWrong(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		for want, spoil := range map[string]func(*testenv.Bucket){
			"InvalidAccessKeyId":    func(b *testenv.Bucket) { b.AccessKey = "nobody" },
			"SignatureDoesNotMatch": func(b *testenv.Bucket) { b.SecretKey = mockSecret },
			"does not exist":        func(b *testenv.Bucket) { b.Name = "absent" },
		} {
			bucket := testenv.MinIO(t)
			spoil(&bucket)
			bucket.Setenv(t)
			store := open(t, bucket.URL("t"), storage.Options{})
			_, _, getErr := store.Get(t.Context(), "k")
			_, createErr := store.Create(t.Context(), "k", []byte("x"))
			for _, err := range []error{getErr, createErr} {
				if !errors.Is(err, storage.ErrRefused) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), bucket.SecretKey) {
					t.Errorf("got %v, want %s", err, want)
				}
			}
		}
	})
}

func TestRealServerTellsOfVersions(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		bucket := testenv.MinIO(t)
		bucket.Setenv(t)
		store := open(t, bucket.URL("t"), storage.Options{})
		for _, want := range []bool{false, true} {
			if got, err := storage.KeepsVersions(t.Context(), store); err != nil || got != want {
				t.Errorf("got %t, %v, want %t", got, err, want)
			}
			check(t, bucket.Client(t).EnableVersioning(t.Context(), bucket.Name))
		}
	})
}

func TestScrubRemovesAHalfMadeObject(t *testing.T) {
	bucket := testenv.MinIO(t)
	bucket.Setenv(t)
	store, err := storage.Open(t.Context(), bucket.URL("t"), storage.Options{})
	check(t, err)
	check(t, store.Put(t.Context(), "p/a.parquet.kept", nil))
	remains := filepath.Join(bucket.Disk, bucket.Name, "t/p/a.parquet/7b4f8056-6131-4b7f-9426-af1caec4c0a4")
	check(t, os.MkdirAll(remains, 0o755))
	check(t, os.WriteFile(filepath.Join(remains, "part.1"), noise(10), 0o644))
	listing := func() (keys []string) {
		for object := range bucket.Client(t).ListObjects(t.Context(), bucket.Name, minio.ListObjectsOptions{Prefix: "t/p/"}) {
			keys = append(keys, object.Key)
		}
		return keys
	}
	before := listing()
	check(t, storage.Scrub(t.Context(), store, "p/a.parquet"))
	if after := listing(); len(before) != 2 || len(after) != 1 || after[0] != "t/p/a.parquet.kept" {
		t.Errorf("the folder had %q, and has %q", before, after)
	}
}

func BenchmarkUpload(b *testing.B) {
	bucket := testenv.MinIO(b)
	bucket.Setenv(b)
	data := noise(64 << 20)
	for name, location := range map[string]string{"local": b.TempDir(), "minio": bucket.URL("t")} {
		b.Run(name, func(b *testing.B) {
			store := open(b, location, storage.Options{})
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				check(b, store.Reveal(b.Context(), stage(b, store, "f", data)))
			}
		})
	}
}
