package jobs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestCut(t *testing.T) {
	small := func(count int) []int64 { return slices.Repeat([]int64{100}, count) }
	for _, c := range []struct {
		sizes              []int64
		slots, filesPerJob int
		want               []int
	}{
		{small(3), 1, 0, []int{1, 1, 1}},
		{small(160), 1, 0, slices.Repeat([]int{10}, 16)},
		{small(160), 10, 0, slices.Repeat([]int{4}, 40)},
		{small(100_000), 4, 0, slices.Repeat([]int{1000}, 100)},
		{small(5), 4, 2, []int{2, 2, 1}},
		{[]int64{1 << 30, 1, 1 << 30, 1}, 4, 100, []int{1, 2, 1}},
	} {
		if got := cut(c.sizes, c.slots, c.filesPerJob); !slices.Equal(got, c.want) {
			t.Errorf("%d files for %d slots are cut into %v, want %v", len(c.sizes), c.slots, got, c.want)
		}
	}
}

func TestOnlyAppendsOfSingleRowsAreSplit(t *testing.T) {
	const read = "steps:\n  in: {read: {path: in}}\n  "
	for steps, want := range map[string]struct {
		parts int
		rows  string
	}{
		"big: {from: in, filter: {where: n <> 2}}\n  out: {from: big, write: {table: table}}":                                                      {4, "0 1 3 4"},
		"big: {from: in, filter: {where: n > 1}}\n  out: {from: big, write: {table: table}}":                                                       {0, "2 3 4"},
		"side: {read: {path: side.csv}}\n  named: {from: in, stream_lookup: {lookup: side, on: [n]}}\n  out: {from: named, write: {table: table}}": {4, "0 1 2 3,three 4"},
		"sum: {from: in, group_by: {aggregate: {total: sum(n)}}}\n  out: {from: sum, write: {table: table}}":                                       {0, "10"},
		"out: {from: in, write: {table: table, op: overwrite}}":                                                                                    {0, "0 1 2 3 4"},
		"same: {from: in, compute: {columns: {k: \"7\"}}}\n  out: {from: same, write: {table: table, key: k}}":                                     {0, "4,7"},
		"out: {from: in, write: {table: table}}\n  copy: {from: in, write: {path: copy.csv}}":                                                      {0, "0 1 2 3 4"},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			f := onSQLite(t)
			f.writeNumbers(5)
			f.write("side.csv", "n,name\n3,three\n")
			f.work(WorkerOptions{Slots: 2})
			if job, _ := f.await(f.submit(fileOf(read+steps)), Succeeded); job.Parts[Succeeded] != want.parts {
				t.Errorf("%s\nhas the parts %v, want %d", steps, job.Parts, want.parts)
			}
			f.holds(strings.Fields(want.rows)...)
		})
	}
}

func TestSplitLoadOfANewTable(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		rows := f.writeNumbers(12)
		// Neither file is among those that a first guess at the types looks at.
		f.write("in/05.csv", "n\nfive\n")
		f.write("in/06.csv", "n,extra\n6,x\n")
		rows[5], rows[6] = "five", "6,x"
		f.work(WorkerOptions{Slots: 2})
		f.work(WorkerOptions{Slots: 2})
		job, _ := f.await(f.submit(loadOf("in")), Succeeded)
		f.holds(rows...)
		if sum := job.Result.Tables[0]; sum.Rows != 12 || sum.FilesLoaded != 12 || job.Parts[Succeeded] != 11 ||
			job.Progress != (Progress{Bytes: 61, TotalBytes: 61, Rows: 12}) {
			t.Errorf("the job is %+v, with %+v", job, sum)
		}
		job, _ = f.await(f.submit(loadOf("in")), Succeeded)
		if job.Parts != nil || job.Result.Tables[0].FilesSkipped != 12 {
			t.Errorf("the same load again is %+v", job)
		}
	})
}

func TestRetryOfASplitJobRunsItsFailedParts(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		rows, request := f.writeNumbers(4), loadOf("in")
		request.Load.Input.Schema = "n bigint"
		f.write("in/02.csv", "n\ntwo\n")
		f.work(WorkerOptions{})
		job, _ := f.await(f.submit(request), Failed)
		failed := must(f.Jobs(t.Context(), Filter{PartOf: job.ID, State: Failed}))
		if len(failed) != 1 || !strings.Contains(job.Error, "02.csv") || !strings.Contains(job.Error, fmt.Sprint("in job ", failed[0].ID)) {
			t.Fatalf("the job is %+v, and its failed parts %+v", job, failed)
		}
		f.holds("0", "1", "3")
		f.writeNumbers(4)
		must(f.Retry(t.Context(), job.ID))
		f.await(job.ID, Succeeded)
		f.holds(rows...)
	})
}

func TestCancelReachesEveryPart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		rows := f.writeNumbers(4)
		id := f.submit(loadOf("in"))
		f.dieAfter()
		must(f.Cancel(t.Context(), id))
		f.work(WorkerOptions{})
		if job, _ := f.await(id, Cancelled); job.Parts[Cancelled] != 3 {
			t.Errorf("the job is %+v", job)
		}
		f.holds("0")
		must(f.Retry(t.Context(), id))
		f.await(id, Succeeded)
		f.holds(rows...)
	})
}

func TestEveryPartReadsAColumnAsTheSameType(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Load)
		rows   string
	}{
		"in an expression": {func(l *Load) { l.Select = "id, 'v' || ver AS version" }, "1,v2.0b 2,v1.10 3,v1.1 4,v10 5"},
		"in a filter":      {func(l *Load) { l.Where, l.Select = "ver = '1.10' OR id = 1", "id" }, "1 2"},
		"a new column":     {func(l *Load) { l.Write.Evolve = true }, "0 1,2.0b 2,1.10 3,1.1 4,10 5"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, request := onSQLite(t), loadOf("in")
			for i, text := range []string{"id,ver\n4,10\n", "id,ver\n2,1.10\n", "id\n5\n", "id,ver\n1,2.0b\n", "id,ver\n3,1.1\n", "id,ver\n"} {
				f.write(fmt.Sprint("in/", i, ".csv"), text)
			}
			f.work(WorkerOptions{})
			if c.change(request.Load); request.Load.Write.Evolve {
				f.write("first.csv", "id\n0\n")
				f.await(f.submit(loadOf("first.csv")), Succeeded)
			}
			if job, _ := f.await(f.submit(request), Succeeded); job.Parts[Succeeded] < 2 {
				t.Errorf("the job was not split: %+v", job)
			}
			f.holds(strings.Fields(c.rows)...)
		})
	}
}
