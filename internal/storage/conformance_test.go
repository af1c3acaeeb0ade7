package storage_test

import (
	"path/filepath"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/internal/testenv"
)

func open(t testing.TB, location string, opts storage.Options) storage.Store {
	t.Helper()
	store, err := storage.Open(t.Context(), location, opts)
	check(t, err)
	return store
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stage(t testing.TB, store storage.Store, key string, data []byte) storage.Ticket {
	t.Helper()
	upload, err := store.Stage(t.Context(), key)
	check(t, err)
	_, err = upload.Write(data)
	check(t, err)
	ticket, err := upload.Finish()
	check(t, err)
	return ticket
}

type opener func(t testing.TB, location string, opts storage.Options) storage.Store

// withBothClients runs a test through minio-go and through the AWS SDK.
func withBothClients(t *testing.T, test func(*testing.T, opener)) {
	t.Run("minio-go", func(t *testing.T) { test(t, open) })
	t.Run("aws-sdk", func(t *testing.T) {
		test(t, func(t testing.TB, location string, opts storage.Options) storage.Store {
			store := open(t, location, opts)
			storage.UseSDK(store)
			return store
		})
	})
}

func TestMemoryConforms(t *testing.T) {
	storetest.Conformance(t, func(*testing.T) storage.Store { return storetest.NewMemory() })
}

func TestFaultyConformsWithoutFaults(t *testing.T) {
	storetest.Conformance(t, func(*testing.T) storage.Store {
		return storetest.NewFaulty(storetest.NewMemory(), storetest.Delay(0))
	})
}

func TestLocalConforms(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) storage.Store {
		return open(t, filepath.Join(t.TempDir(), "new", "table"), storage.Options{})
	})
}

func TestS3Conforms(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		storetest.Conformance(t, func(t *testing.T) storage.Store {
			bucket := testenv.MinIO(t)
			bucket.Setenv(t)
			return open(t, bucket.URL("lake/a table/"), storage.Options{Budget: batch.NewCheckedBudget(t, 16<<20)})
		})
	})
}
