package hudi

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/google/go-cmp/cmp"

	"ingest/internal/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestInstantTimes(t *testing.T) {
	at := time.Date(2025, 3, 1, 9, 30, 0, 7e6, time.FixedZone("", 3600))
	if got := InstantAt(at); got != "20250301083000007" || !must(InstantTime(got)).Equal(at) {
		t.Errorf("InstantAt = %s", got)
	}
	if got := must(InstantTime("20250301083000")); !got.Equal(at.Truncate(time.Second)) {
		t.Errorf("14 digits give %s", got)
	}
	for _, bad := range []string{"", "2025", "20251301083000007", "2025030108300000x"} {
		if _, err := InstantTime(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestTimelineNames(t *testing.T) {
	const at = "20250301083000007"
	for suffix, want := range map[string]TimelineFile{
		".commit.requested":       {at, Commit, Requested},
		".inflight":               {at, Commit, Inflight},
		".commit":                 {at, Commit, Completed},
		".replacecommit.inflight": {at, Replace, Inflight},
		".clean":                  {at, Clean, Completed},
	} {
		if got, _ := ParseTimelineFile(at + suffix); got != want || want.Name() != at+suffix {
			t.Errorf("%s: parsed %v, named %s", suffix, got, want.Name())
		}
	}
	for suffix, want := range map[string]TimelineFile{
		"_20250301083001000.commit": {at, Commit, Completed},
		".clustering.requested":     {at, Replace, Requested},
		".commit.tmp":               {},
		".parquet":                  {},
		"":                          {},
	} {
		if got, ok := ParseTimelineFile(at + suffix); got != want || ok != (want.Time != "") {
			t.Errorf("%s: parsed %v, %t", suffix, got, ok)
		}
	}
}

func TestPaths(t *testing.T) {
	if got, want := PartitionFolder("p", "a/b=c d+é}{%\n"), "p=a%2Fb%3Dc d+é}%7B%25%0A"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	name := BaseFileName("f-0", "20250301083000007")
	if id, instant, _ := ParseBaseFileName(name); id != "f-0" || instant != "20250301083000007" {
		t.Errorf("%s parsed as %s, %s", name, id, instant)
	}
	for _, other := range []string{"." + name + ".crc", "._" + name, "part-0.parquet", PartitionMetadataName} {
		if _, _, ok := ParseBaseFileName(other); ok {
			t.Errorf("%s is no base file", other)
		}
	}
	if got := string(PartitionMetadata("a=1/b=2", "7")); !strings.Contains(got, "commitTime=7\npartitionDepth=2\n") {
		t.Errorf("partition metadata: %s", got)
	}
}

func TestProperties(t *testing.T) {
	want := Properties{Name: "trips", Version: 6, BaseFileFormat: "PARQUET", PartitionFields: []string{"a", "b"}, TimelineFolder: MetaFolder,
		KeyFields: []string{"id"}, OrderingField: "at", KeyGenerator: "Complex", UTC: true, HiveStyle: true, URLEncode: true, MetaFields: true}
	text := NewProperties("trips", want.PartitionFields, want.KeyFields, "at")
	if diff := cmp.Diff(want, must(ParseProperties(text))); diff != "" {
		t.Error(diff)
	}
	// The checksum is zlib.crc32(b".trips").
	for _, line := range []string{"hoodie.table.checksum=3761586722\n", "keygen.ComplexKeyGenerator\n"} {
		if !strings.Contains(string(text), line) {
			t.Errorf("no %q in\n%s", line, text)
		}
	}
}

func TestDecimalBytes(t *testing.T) {
	for precision, want := range map[int32]int{1: 1, 2: 1, 3: 2, 9: 4, 10: 5, 18: 8, 19: 9, 38: 16} {
		if got := DecimalBytes(precision); got != want {
			t.Errorf("%d digits take %d bytes, want %d", precision, got, want)
		}
	}
}

func TestSchemaKeepsWhatAvroLacks(t *testing.T) {
	fields := must(schema.Parse(`id bigint, "unit price" decimal(9,0), ok boolean, n int, f float, d double, raw binary, day date,
		string struct<"$ref": string, fixed: struct<amount: decimal(20,2)>>, tags map<string, array<struct<at: timestamp>>>`)).Fields()
	fields = append(fields,
		schema.NewField("local", schema.LocalTimestamp),
		schema.WithOriginalName(schema.WithNoZone(schema.NewField("seen", schema.Timestamp)), ""),
		schema.NewField("times", schema.ListOf(schema.WithNoZone(schema.NewField("element", schema.Timestamp)))))
	want := schema.AssignIDs(arrow.NewSchema(fields, nil))
	text := must(AvroSchema("t", want))
	got := must(ArrowSchema(text))
	if !got.Equal(want) || !schema.Holds(got, want) || must(AvroSchema("t", got)) != text {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if !schema.HadNoZone(schema.Children(got.Field(got.NumFields() - 1).Type)[0]) {
		t.Error("a list's element forgot that it had no zone")
	}
	unstorable := arrow.NewSchema([]arrow.Field{schema.NewField("big", arrow.PrimitiveTypes.Uint64)}, nil)
	if _, err := AvroSchema("t", unstorable); err == nil || !strings.Contains(err.Error(), `"big"`) {
		t.Errorf("uint64: %v", err)
	}
}

func sampleRecords() []Record {
	cleaning := Cleaning{Retain: "3", RetainAction: Replace, LastCommit: "3", Paths: []string{"p=1/a.parquet"}, Extra: map[string]string{"k": "v"}}
	stats := map[string][]WriteStat{"p=1": {{FileID: "a", Path: "p=1/a.parquet", Rows: 3, FileBytes: 9}}}
	return []Record{
		{Time: "2", Action: Commit, Commit: &CommitMetadata{Stats: stats, Extra: map[string]string{"schema": "{}"}, Operation: "INSERT"}},
		{Time: "3", Action: Replace, Commit: &CommitMetadata{Stats: stats, Extra: map[string]string{}, Replaced: map[string][]string{"p=1": {"b"}}}},
		{Time: "4", Action: Clean, Clean: must(ParseClean(must(cleaning.Result("4", time.Second, Nonce{}))))},
		{Time: "5", Action: "rollback"},
	}
}

func TestArchiveBlocksCanBeJoined(t *testing.T) {
	want := sampleRecords()
	file := must(AppendArchiveBlock(must(AppendArchiveBlock(nil, want[:1])), want[1:]))
	var got []Record
	if err := ReadArchive(file, func(r Record) error { got = append(got, r); return nil }); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if ReadArchive(file[:len(file)-1], func(Record) error { return nil }) == nil {
		t.Error("a file cut short was accepted")
	}
}

func TestPlansCarryExtraMetadata(t *testing.T) {
	extra := map[string]string{"writer": "me"}
	for _, plan := range [][]byte{
		must(ClusteringPlan([][]Slice{{{URL: "/t/a.parquet", FileID: "a"}}}, extra, Nonce{1})),
		must(Cleaning{Paths: []string{"a.parquet"}, Extra: extra}.Plan("/t", Nonce{1})),
	} {
		if diff := cmp.Diff(extra, must(PlanExtra(plan))); diff != "" {
			t.Error(diff)
		}
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(must(AppendArchiveBlock(nil, sampleRecords())))
	f.Fuzz(func(t *testing.T, file []byte) {
		records := 0
		_ = ReadArchive(file, func(Record) error { records++; return nil })
		if records > len(file)/4 {
			t.Errorf("%d records from %d bytes", records, len(file))
		}
	})
}
