package output

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
)

func writeAll(t *testing.T, to io.Writer, format string, batches ...batch.Batch) error {
	w, err := New(to, format, batches[0].Record.Schema(), Options{Budget: batch.NewCheckedBudget(t, 1<<20)})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Abort()
	for _, b := range batches {
		if err := w.Write(b); err != nil {
			return err
		}
	}
	return w.Close()
}

func text(t *testing.T, format string, batches ...batch.Batch) string {
	var out strings.Builder
	if err := writeAll(t, &out, format, batches...); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func sample(t *testing.T) batch.Batch {
	return batchtest.Table(t,
		batchtest.Column{Definition: `"unit price" double`, Values: `1.5, null, "NaN", 100`},
		batchtest.Column{Definition: "note string", Values: `"", null, "a,\"b\"\n\u001b[2J", "名前 "`},
		batchtest.Column{Definition: `s struct<"$ref" array<date>>`, Values: `{"_ref": ["2025-03-01"]}, null, null, null`})
}

func TestTextFormats(t *testing.T) {
	for format, want := range map[string]string{
		"csv": "unit price,note,s\n" + `1.5,"","{""$ref"":[""2025-03-01""]}"` + "\n,,\nNaN,\"a,\"\"b\"\"\n\x1b[2J\",\n100.0,\"名前 \",\n",
		"jsonl": `{"unit price":1.5,"note":"","s":{"$ref":["2025-03-01"]}}
{"unit price":null,"note":null,"s":null}
{"unit price":"NaN","note":"a,\"b\"\n\u001b[2J","s":null}
{"unit price":100.0,"note":"名前 ","s":null}
`,
		"table": `unit price  note            s
----------  --------------  -----------------------
       1.5                  {"$ref":["2025-03-01"]}
      NULL  NULL            NULL
       NaN  a,"b"\n\x1b[2J  NULL
     100.0  名前            NULL
`,
	} {
		if got := text(t, format, sample(t)); got != want {
			t.Errorf("%s:\n%s\nwant:\n%s", format, got, want)
		}
	}
	if got := text(t, "csv", batch.Slice(sample(t), 0, 0)); got != "unit price,note,s\n" {
		t.Errorf("no rows gave %q", got)
	}
}

func TestLayoutAndBatchSizeDoNotShow(t *testing.T) {
	budget, kept, random := batch.NewCheckedBudget(t, 1<<20), batch.NewBudget(1<<20), rand.New(rand.NewPCG(1, 2))
	for range 10 {
		record := batchtest.Record(random, kept, batchtest.EveryType(), 200)
		whole := batch.Batch{Record: batch.PlainRecord(kept, record)}
		parts := batchtest.Scatter(budget, random, whole, 60)
		for _, format := range []string{"csv", "jsonl"} {
			var got bytes.Buffer
			w, _ := New(&got, format, batchtest.EveryType(), Options{Budget: budget})
			for _, part := range parts {
				if err := w.Write(part); err != nil {
					t.Fatal(err)
				}
			}
			if want := text(t, format, whole); w.Close() != nil || got.String() != want || text(t, format, batch.Batch{Record: record}) != want {
				t.Fatalf("%s differs", format)
			}
		}
		for _, b := range parts {
			b.Release()
		}
	}
}

func TestQuotingAgreesWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("a\",\n é"))), 1, 4).Draw(t, "fields")
		var line []byte
		for _, field := range want {
			line = append(usualQuoting.quote(append(line, field...), len(line)), ',')
		}
		if got, err := csv.NewReader(bytes.NewReader(line[:len(line)-1])).Read(); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q reads as %q (%v)", line, got, err)
		}
	})
}

type fullDisk struct{}

var errFull = errors.New("no space left")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestWriteErrorsAreReported(t *testing.T) {
	for _, format := range Formats {
		if err := writeAll(t, fullDisk{}, format, sample(t)); !errors.Is(err, errFull) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}
