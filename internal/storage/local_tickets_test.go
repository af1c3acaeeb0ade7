package storage

import (
	"errors"
	"testing"
)

func TestTicketsAreSyncedTogetherBeforeTheNextWrite(t *testing.T) {
	store, tickets := finishTwo(t)
	staging := store.folders.state(store.staging)
	for i, want := range []uint64{0, 1, 1} {
		if staging.synced != want {
			t.Errorf("after %d writes the staging folder was synced %d times, want %d", i, staging.synced, want)
		}
		if err := store.Put(t.Context(), "object", nil); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(store.Reveal(t.Context(), tickets[0]), store.Reveal(t.Context(), tickets[1])); err != nil {
		t.Error(err)
	}
}

func TestTicketsThatCannotBeSyncedAreSpoilt(t *testing.T) {
	store, tickets := finishTwo(t)
	failure := errors.New("the disk failed")
	if err := store.unsynced.secure(func() error { return failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	for _, ticket := range tickets {
		if err := store.Reveal(t.Context(), ticket); !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: got %v", ticket.Key, err)
		}
	}
}

func finishTwo(t *testing.T) (*local, []Ticket) {
	store, err := Open(t.Context(), t.TempDir(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var tickets []Ticket
	for _, key := range []string{"a", "b"} {
		upload, err := store.Stage(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		ticket, err := upload.Finish()
		if err != nil {
			t.Fatal(err)
		}
		tickets = append(tickets, ticket)
	}
	return store.(*local), tickets
}
