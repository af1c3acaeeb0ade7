package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/storage"
)

const instant = "20250301083000123"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stage keeps staged files in memory, and watches the writer's appetite.
type stage struct {
	budget *batch.Budget
	fail   error // of every write

	mu             sync.Mutex
	files          map[string][]byte
	open, mostOpen int
	mostUsed       int64
}

type upload struct {
	bytes.Buffer
	stage *stage
	path  string
}

func (s *stage) start(_ context.Context, path string) (storage.Upload, error) {
	s.change(1)
	return &upload{stage: s, path: path}, nil
}

func (s *stage) change(open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += open
	s.mostOpen, s.mostUsed = max(s.mostOpen, s.open), max(s.mostUsed, s.budget.Used())
}

func (u *upload) Write(p []byte) (int, error) {
	if u.stage.fail != nil {
		return 0, u.stage.fail
	}
	return u.Buffer.Write(p)
}

func (u *upload) Abort() error {
	u.stage.change(-1)
	return nil
}

func (u *upload) Finish() (storage.Ticket, error) {
	u.stage.change(-1)
	u.stage.mu.Lock()
	defer u.stage.mu.Unlock()
	u.stage.files[u.path] = u.Bytes()
	return storage.Ticket{Key: u.path}, nil
}

// setUp completes options for a table with the given columns.
func setUp(t *testing.T, columns string, limit int64, opts Options) (Options, *stage) {
	s := &stage{budget: batch.NewCheckedBudget(t, limit), files: map[string][]byte{}}
	opts.Schema, opts.Instant, opts.Stage = schema.AssignIDs(must(schema.Parse(columns))), instant, s.start
	opts.Budget, opts.Spill = s.budget, batch.NewSpillDir(t.TempDir(), 0)
	t.Cleanup(func() {
		if s.open != 0 {
			t.Errorf("%d uploads were left open", s.open)
		}
	})
	return opts, s
}

func fromJSON(opts Options, rows string) batch.Batch {
	record, _, err := array.RecordFromJSON(opts.Budget, opts.Schema, strings.NewReader(rows))
	return batch.Batch{Record: must(record, err), Origin: &batch.Origin{Name: "in.json"}, Lines: batch.Lines{First: 1}}
}

// load writes and releases the batches that next makes, from three goroutines.
func load(t *testing.T, opts Options, s *stage, batches int, next func(seq int) batch.Batch) ([]commitlog.DataFile, error) {
	w := must(New(t.Context(), opts))
	defer w.Abort()
	var taken atomic.Int64
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for seq := taken.Add(1) - 1; seq < int64(batches); seq = taken.Add(1) - 1 {
				b := next(int(seq))
				b.Seq = seq
				_ = w.Write(t.Context(), b) // Finish repeats the error
				s.change(0)
				b.Release()
			}
		})
	}
	callers.Wait()
	return w.Finish(t.Context())
}

// read returns the values of a file's rows as text, meta columns first.
func (s *stage) read(t *testing.T, file commitlog.DataFile) (rows [][]string) {
	data := s.files[file.Path]
	reader := parquet.NewReader(bytes.NewReader(data))
	for buffer := make([]parquet.Row, 64); ; {
		n, err := reader.ReadRows(buffer)
		for _, row := range buffer[:n] {
			var texts []string
			for _, value := range row {
				texts = append(texts, value.Clone().String())
			}
			rows = append(rows, texts)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if file.Rows != int64(len(rows)) || file.Bytes != int64(len(data)) || file.Ticket.Key != file.Path {
		t.Fatalf("%+v describes %d rows in %d bytes", file, len(rows), len(data))
	}
	return rows
}

// numbered makes batches of "id bigint, part int, note string", where ids count up and part is id modulo parts.
func numbered(opts Options, rows, parts int) func(seq int) batch.Batch {
	return func(seq int) batch.Batch {
		builder := array.NewRecordBuilder(opts.Budget, opts.Schema)
		defer builder.Release()
		random := rand.New(rand.NewPCG(uint64(seq), 0))
		for id := seq * rows; id < (seq+1)*rows; id++ {
			builder.Field(0).(*array.Int64Builder).Append(int64(id))
			builder.Field(1).(*array.Int32Builder).Append(int32(id % parts))
			builder.Field(2).(*array.StringBuilder).Append(strconv.FormatUint(random.Uint64(), 36))
		}
		return batch.Batch{Record: builder.NewRecord(), Origin: &batch.Origin{Name: strconv.Itoa(seq / 2)}}
	}
}

const numberedColumns = "id bigint, part int, note string"

func TestRowsKeepOrderAndIdentityWhateverTheSizes(t *testing.T) {
	for _, test := range []struct {
		batches, rows, parts int
		limit, fileBytes     int64
		spills               bool
	}{
		{batches: 3, rows: 9000, parts: 1, limit: 256 << 20},
		{batches: 700, rows: 3, parts: 1, limit: 256 << 20},
		{batches: 20, rows: 1000, parts: 1, limit: 256 << 20, fileBytes: 40 << 10},
		{batches: 12, rows: 2000, parts: 3, limit: 256 << 20, fileBytes: 64 << 10},
		{batches: 20, rows: 1000, parts: 50, limit: 1 << 20, spills: true},
		{batches: 130, rows: 40, parts: 40, limit: 32 << 10, spills: true},
	} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			opts, s := setUp(t, numberedColumns, test.limit, Options{
				FileBytes: test.fileBytes, SourceIndex: func(o *batch.Origin) int { return must(strconv.Atoi(o.Name)) },
			})
			if test.parts > 1 {
				opts.PartitionBy = []string{"part"}
			}
			files := must(load(t, opts, s, test.batches, numbered(opts, test.rows, test.parts)))
			keys, seen := map[string]bool{}, map[string]int{}
			for i, file := range files {
				part, _ := strconv.Atoi(strings.TrimPrefix(file.Partition, "part="))
				for _, row := range s.read(t, file) {
					id := part + seen[file.Partition]*test.parts
					seen[file.Partition]++
					keys[row[2]] = true
					want := fmt.Sprint(instant, " ", instant, "_", id/test.rows/2, "_1 ", row[2], " ", file.Partition, " ", path.Base(file.Path), " ", id, " ", part)
					if got := strings.Join(row[:7], " "); got != want || !strings.HasPrefix(row[2], instant+"_") {
						t.Fatalf("got %s\nwant %s", got, want)
					}
				}
				isLast := i+1 == len(files) || files[i+1].Partition != file.Partition
				if target := test.fileBytes; target > 0 && (file.Bytes > target*11/10 || !isLast && file.Bytes < target/2) {
					t.Errorf("%s has %d bytes", file.Path, file.Bytes)
				}
			}
			if len(keys) != test.batches*test.rows {
				t.Errorf("%d distinct keys for %d rows", len(keys), test.batches*test.rows)
			}
			if split := len(files) > test.parts; split != (test.fileBytes > 0) || len(seen) != test.parts {
				t.Errorf("%d files in %d partitions", len(files), len(seen))
			}
			if spilled := opts.Spill.Written(); (spilled > 0) != test.spills {
				t.Errorf("spilled %d bytes", spilled)
			}
		})
	}
}

func TestThousandsOfPartitionsGetOneFileEachWithinTheBudget(t *testing.T) {
	const limit, parts = 8 << 20, 5000
	opts, s := setUp(t, numberedColumns, limit, Options{PartitionBy: []string{"part"}})
	files := must(load(t, opts, s, 100, numbered(opts, 5000, parts)))
	for _, file := range files {
		if file.Rows != 100 {
			t.Fatalf("%s has %d rows", file.Path, file.Rows)
		}
	}
	if len(files) != parts || s.mostUsed > limit || s.mostOpen > finishingAtOnce+maxStreaming {
		t.Errorf("%d files, with up to %d open, in %d bytes", len(files), s.mostOpen, s.mostUsed)
	}
}

// partitionsOf loads rows, and returns the first column of those in each folder, and the errors of those rejected.
func partitionsOf(t *testing.T, columns string, by []string, rows string, prepare func(*batch.Batch)) (map[string]string, []string) {
	var rejected []string
	opts, s := setUp(t, columns, 1<<20, Options{PartitionBy: by, Reject: func(bad *batch.BadRowError) error {
		rejected = append(rejected, bad.Error())
		return nil
	}})
	got := map[string]string{}
	for _, file := range must(load(t, opts, s, 1, func(int) batch.Batch {
		b := fromJSON(opts, rows)
		if prepare != nil {
			prepare(&b)
		}
		return b
	})) {
		for _, row := range s.read(t, file) {
			got[file.Partition] += row[len(schema.MetaColumns)]
		}
	}
	return got, rejected
}

func TestAwkwardPartitionValues(t *testing.T) {
	rows := fmt.Sprintf(`[{"n":0,"p":"north"}, {"n":1,"p":"north/"}, {"n":2,"p":"north/east"}, {"n":3,"p":"k=v"}, {"n":4,"p":"two words"},
		{"n":5}, {"n":6,"p":"North"}, {"n":7,"p":"Zürich 100%%"}, {"n":8,"p":"../.."}, {"n":9,"p":"north"},
		{"p":""}, {"p":"__HIVE_DEFAULT_PARTITION__"}, {"p":%q}]`, strings.Repeat("/", 85))
	behindDictionary := func(b *batch.Batch) {
		defer b.Record.Release()
		indices := must(jsonArray(arrow.PrimitiveTypes.Int8, "[0,1,2,3,4,5,6,7,8,0,10,11,12]"))
		kind := &arrow.DictionaryType{IndexType: indices.DataType(), ValueType: arrow.BinaryTypes.String}
		b.Record.Column(0).Retain()
		b.Record = batch.NewRecord(b.Record.Schema(), []arrow.Array{b.Record.Column(0), array.NewDictionaryArray(kind, indices, b.Record.Column(1))}, b.Rows())
	}
	for _, prepare := range []func(*batch.Batch){nil, behindDictionary} {
		got, rejected := partitionsOf(t, "n int, p string", []string{"p"}, rows, prepare)
		if diff := cmp.Diff(map[string]string{
			"p=north": "09", "p=north%2F": "1", "p=north%2Feast": "2", "p=k%3Dv": "3", "p=two words": "4",
			"p=__HIVE_DEFAULT_PARTITION__": "5", "p=North": "6", "p=Zürich 100%25": "7", "p=..%2F..": "8",
		}, got); diff != "" {
			t.Error(diff)
		}
		if len(rejected) != 3 {
			t.Fatalf("rejected %q", rejected)
		}
		for i, want := range []string{`in.json, line 11, column "p", value "": Hudi cannot keep an empty string`, "--null __HIVE", "257 bytes"} {
			if !strings.Contains(rejected[i], want) {
				t.Errorf("%s\nlacks %s", rejected[i], want)
			}
		}
	}
}

func jsonArray(t arrow.DataType, text string) (arrow.Array, error) {
	column, _, err := array.FromJSON(batch.NewBudget(0), t, strings.NewReader(text))
	return column, err
}

func TestPartitionsOfSeveralLevelsAndTypes(t *testing.T) {
	got, _ := partitionsOf(t, "n int, day date, at timestamp, ok boolean, price decimal(4,2)", []string{"ok", "day", "at", "price"}, `[
		{"n":1, "ok":true, "day":"2025-03-01", "at":"2025-03-01T08:30:00Z", "price":"1.5"},
		{"n":2, "ok":true, "day":"1970-01-01", "at":"2025-03-01T08:30:00.25Z", "price":"-1"},
		{"n":3, "ok":false, "day":"2025-03-01"},
		{"n":4, "ok":true, "day":"2025-03-01", "at":"2025-03-01T08:30:00Z", "price":"1.5"}]`, nil)
	if diff := cmp.Diff(map[string]string{
		"ok=true/day=2025-03-01/at=2025-03-01 08%3A30%3A00/price=1.50":                           "14",
		"ok=true/day=1970-01-01/at=2025-03-01 08%3A30%3A00.250/price=-1.00":                      "2",
		"ok=false/day=2025-03-01/at=__HIVE_DEFAULT_PARTITION__/price=__HIVE_DEFAULT_PARTITION__": "3",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestPathTooLongForS3IsABadRow(t *testing.T) {
	long := strings.Repeat("x", 250)
	got, rejected := partitionsOf(t, "a string, b string, c string", []string{"a", "b", "c"}, fmt.Sprintf(`[{"a":%q,"b":%[1]q,"c":%[1]q}]`, long), nil)
	if len(got) != 0 || len(rejected) != 1 || !strings.Contains(rejected[0], "700 bytes together") {
		t.Errorf("wrote %v, and rejected %q", got, rejected)
	}
}

func TestUnfitPartitionColumns(t *testing.T) {
	s := must(schema.Parse("city string, tags list<string>"))
	for by, want := range map[string]string{"cty": `did you mean "city"`, "tags": "which is array<string>", "city,city": "twice"} {
		if err := CheckPartitionBy(s, strings.Split(by, ",")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", by, err)
		}
	}
}

func TestFileStatisticsSpanRowGroups(t *testing.T) {
	opts, s := setUp(t, "n int, s string, none double", 1, Options{})
	long := strings.Repeat("y", 100)
	files := must(load(t, opts, s, 2, func(seq int) batch.Batch {
		return fromJSON(opts, []string{`[{"n":7,"s":"b"},{"s":"` + long + `"}]`, `[{"n":-2,"s":""},{}]`}[seq])
	}))
	if diff := cmp.Diff([]commitlog.ColumnStats{
		{FieldID: 1, Nulls: 2, Min: []byte{0xfe, 0xff, 0xff, 0xff}, Max: []byte{7, 0, 0, 0}},
		{FieldID: 2, Nulls: 1, Min: []byte{}, Max: []byte(long[:63] + "z")},
		{FieldID: 3, Nulls: 4},
	}, files[0].Columns); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureReachesEveryCallerAndFreesAll(t *testing.T) {
	full := errors.New("disk full")
	for want, spoil := range map[error]func(*Options, *stage){
		full:                func(_ *Options, s *stage) { s.fail = full },
		batch.ErrSpillQuota: func(opts *Options, _ *stage) { opts.Spill = batch.NewSpillDir(t.TempDir(), 1000) },
	} {
		for _, parts := range []int{1, 40} {
			opts, s := setUp(t, numberedColumns, 256<<10, Options{PartitionBy: []string{"part"}})
			spoil(&opts, s)
			files, err := load(t, opts, s, 8, numbered(opts, 5000, parts))
			if neverSpills := parts == 1 && s.fail == nil; !neverSpills && (!errors.Is(err, want) || files != nil) {
				t.Errorf("%d partitions: got %d files and %v, want %v", parts, len(files), err, want)
			}
		}
	}
}

func TestCancellingEndsTheWaitForAMissingBatch(t *testing.T) {
	opts, _ := setUp(t, numberedColumns, 1<<20, Options{})
	w, b := must(New(t.Context(), opts)), numbered(opts, 1, 1)(0)
	defer b.Release()
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	b.Seq = 1
	written := w.Write(ctx, b)
	if _, finished := w.Finish(t.Context()); !errors.Is(written, context.Canceled) || finished == nil {
		t.Errorf("Write gave %v, and Finish %v", written, finished)
	}
}
