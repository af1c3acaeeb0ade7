package storetest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"ingest/internal/storage"
)

func TestFaultsLandAsTheySay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	memory := NewMemory()
	s := suite{t, t.Context(), memory}
	var late func() error
	store := NewFaulty(memory, nil)
	for key, hook := range map[string]Hook{
		"before": FailBefore(ErrUnclear),
		"lost":   LoseReply,
		"late":   func(_ context.Context, _ Request, send func() error) error { late = send; return ErrUnclear },
	} {
		store.SetHook(Once(Create, key, hook))
		if _, err := store.Create(ctx, key, nil); !errors.Is(err, ErrUnclear) {
			t.Fatalf("%s: %v", key, err)
		}
		if trace := store.TakeTrace(); !slices.Equal(trace, []Request{{Create, key}}) {
			t.Fatalf("the trace is %v", trace)
		}
	}
	s.lists(storage.ListOptions{}, "lost")
	cancel()
	s.is(late(), nil)
	s.lists(storage.ListOptions{}, "late", "lost")
}
