package commitlog_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

func TestATableIsCreatedOnlyInAnEmptyPlace(t *testing.T) {
	store := localStore(t)
	if _, err := commitlog.Open(t.Context(), store, commitlog.Options{}); !errors.Is(err, commitlog.ErrNoTable) {
		t.Errorf("Open: %v", err)
	}
	check(t, store.Put(t.Context(), "in/a.csv", nil))
	_, err := commitlog.Create(t.Context(), store, commitlog.Definition{}, commitlog.Options{})
	if keys := logtest.Keys(t, store, ""); !errors.Is(err, commitlog.ErrNotEmpty) || len(keys) != 1 {
		t.Errorf("Create: %v, leaving %v", err, keys)
	}
}

func TestACreationCutOffAnywhereIsFinishedByTheNext(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		synctest.Test(t, func(t *testing.T) {
			store := storetest.NewMemory()
			faults, hit := atRequest(n, true, storetest.FailBefore(storage.ErrRefused))
			_, _ = commitlog.Create(t.Context(), storetest.NewFaulty(store, faults), commitlog.Definition{Schema: logtest.Schema("id bigint")}, commitlog.Options{})
			reached = hit()
			log := logtest.Create(t, store, commitlog.Settings{})
			pending, _ := logtest.Begin(t, log, "pending")
			logtest.Append(t, log, "row")
			logtest.Expect(t, store, "row")
			if first := must(log.History(t.Context()))[0]; first.Instant > pending.Instant() {
				t.Errorf("cut off at request %d: %s is pending before the first commit", n, pending.Instant())
			}
			check(t, pending.Abort(t.Context()))
		})
	}
}

func TestTheFirstDefinitionStands(t *testing.T) {
	store := storetest.NewMemory()
	want := commitlog.Definition{Name: "2 trips", Partitions: []commitlog.Partition{{Column: "day", Expr: "date(ts)"}}, Settings: commitlog.Settings{Compression: "zstd"}}
	must(commitlog.Create(t.Context(), store, want, commitlog.Options{}))
	log := must(commitlog.Create(t.Context(), store, commitlog.Definition{}, commitlog.Options{}))
	want.Name = "_2_trips"
	if diff := cmp.Diff(want, commitlog.Definition{Name: log.Name(), Partitions: log.Partitions(), Settings: log.Settings()}); diff != "" {
		t.Error(diff)
	}
}

// careless is a store that ignores a condition.
type careless struct {
	storage.Store
	header string
}

func (c careless) Create(ctx context.Context, key string, data []byte) (storage.Version, error) {
	if c.header == "If-None-Match" {
		return "", c.Put(ctx, key, data)
	}
	return c.Store.Create(ctx, key, data)
}

func (c careless) Swap(ctx context.Context, key string, _ storage.Version, data []byte) (storage.Version, error) {
	return "", c.Put(ctx, key, data)
}

func TestAStoreThatIgnoresConditionsIsRefused(t *testing.T) {
	for _, header := range []string{"If-None-Match", "If-Match"} {
		_, err := commitlog.Create(t.Context(), careless{storetest.NewMemory(), header}, commitlog.Definition{}, commitlog.Options{})
		if !strings.Contains(fmt.Sprint(err), "ignores conditional writes ("+header+")") {
			t.Errorf("%s: %v", header, err)
		}
	}
	copied := storetest.NewMemory()
	logtest.Create(t, copied, commitlog.Settings{})
	if _, err := reopen(t, careless{copied, "If-None-Match"}).Begin(t.Context(), commitlog.TxOptions{}); !strings.Contains(fmt.Sprint(err), "ignores conditional writes") {
		t.Errorf("an existing table: %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	store := storetest.NewMemory()
	logtest.Create(t, store, commitlog.Settings{})
	check(t, store.Put(t.Context(), ".hoodie/.ingest/head", []byte(`{"format":2,"floor":{}}`)))
	if _, err := commitlog.Open(t.Context(), store, commitlog.Options{}); !strings.Contains(fmt.Sprint(err), "upgrade ingest") {
		t.Errorf("got %v", err)
	}
}

func TestSettingsAsText(t *testing.T) {
	store := storetest.NewMemory()
	log := logtest.Create(t, store, commitlog.Settings{})
	set := func(key, value string) error {
		return log.Configure(t.Context(), func(s *commitlog.Settings) error { return s.Set(key, value) })
	}
	for _, pairs := range [][][2]string{
		{{"file-size", "1000000"}, {"cluster-every", "off"}, {"sort-by", "id"}, {"retention", "7d"}, {"writer-timeout", "1m30s"}, {"compression", "zstd"},
			{"publish", "iceberg,delta"}, {"glue", "off"}, {"rest-catalog", "off"}},
		{{"file-size", "120 MiB"}, {"cluster-every", "4"}, {"sort-by", ""}, {"retention", "default"}, {"writer-timeout", "1m"}, {"compression", "snappy"},
			{"publish", "off"}, {"glue", "off"}, {"rest-catalog", "off"}},
	} {
		for _, pair := range pairs {
			check(t, set(pair[0], pair[1]))
		}
		if diff := cmp.Diff(pairs, reopen(t, store).Settings().Pairs()); diff != "" {
			t.Error(diff)
		}
	}
	for _, bad := range [][2]string{
		{"filesize", "1GB"}, {"file-size", "big"}, {"file-size", "0"}, {"file-size", "128"}, {"cluster-every", "-3"}, {"sort-by", "nope"},
		{"retention", "10ms"}, {"retention", "0"}, {"retention", "999999d"}, {"writer-timeout", "-1s"}, {"compression", "lzo"},
	} {
		if err := set(bad[0], bad[1]); !strings.Contains(fmt.Sprint(err), bad[0]) {
			t.Errorf("%s=%s: %v", bad[0], bad[1], err)
		}
	}
}

func TestTheDocumentedHeadOpens(t *testing.T) {
	_, sample, _ := strings.Cut(string(must(os.ReadFile("../docs/table-format.md"))), "```json")
	sample, _, _ = strings.Cut(sample, "```")
	store := storetest.NewMemory()
	logtest.Create(t, store, commitlog.Settings{})
	check(t, store.Put(t.Context(), ".hoodie/.ingest/head", []byte(sample)))
	log := reopen(t, store)
	if log.Settings().Retention != time.Hour || log.Partitions()[0].Expr != "date(ts)" || !log.Schema().Equal(logtest.Schema("day date")) ||
		must(log.Head(t.Context())).Settled != "20250301083002000" {
		t.Errorf("it reads as %+v", must(log.Head(t.Context())))
	}
}
