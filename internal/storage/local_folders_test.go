package storage

import "testing"

func TestTicketsAreSyncedTogetherBeforeTheNextWrite(t *testing.T) {
	store, err := Open(t.Context(), t.TempDir(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	staging := store.(*local).folders.state(store.(*local).staging)
	for name, write := range map[string]func() error{
		"put": func() error { return store.Put(t.Context(), "put", nil) },
		"create": func() error {
			_, err := store.Create(t.Context(), "created", nil)
			return err
		},
	} {
		for _, key := range []string{"a", "b"} {
			upload, err := store.Stage(t.Context(), key)
			if err == nil {
				_, err = upload.Finish()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if waiting := staging.changes.Load() - staging.synced; waiting != 2 {
			t.Errorf("%d tickets wait for a sync, want 2", waiting)
		}
		if err := write(); err != nil || staging.changes.Load() != staging.synced {
			t.Errorf("%s left tickets unsynced: %v", name, err)
		}
	}
}
