package mutate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ingest/commitlog"
)

// row is one of the model's, with values as JSON.
type row struct {
	id, version int
	part, a, b  string
	deletes     bool
	absent      []string
}

func (r row) json() string {
	return fmt.Sprintf(`{"id":%d,"version":%d,"part":%s,"a":%s,"b":%s,"deletes":%t}`, r.id, r.version, r.part, r.a, r.b, r.deletes)
}

func (r *row) column(name string) *string {
	return map[string]*string{"part": &r.part, "a": &r.a, "b": &r.b}[name]
}

// model applies rows one at a time, oldest first.
type model map[int]row

func (m model) upsert(rows []row, ordered bool) {
	if ordered {
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.version, b.version) })
	}
	for _, r := range rows {
		stored, exists := m[r.id]
		switch {
		case exists && ordered && stored.version > r.version:
		case r.deletes:
			delete(m, r.id)
		default:
			for _, name := range r.absent {
				*r.column(name) = cmp.Or(*stored.column(name), "null")
			}
			m[r.id] = r
		}
	}
}

func (m model) lines() (lines []string) {
	for _, r := range m {
		folder := `"part=` + r.part + `"`
		if r.part == "null" {
			folder = `"part=__HIVE_DEFAULT_PARTITION__"`
		}
		lines = append(lines, fmt.Sprintf(`"%d" %s %d %d %s %s %s`, r.id, folder, r.id, r.version, r.part, r.a, r.b))
	}
	slices.Sort(lines)
	return lines
}

func randomInput(random *rand.Rand, keys, size int, upsert bool) (in input, rows []row) {
	for _, name := range []string{"part", "a", "b"} {
		if upsert && random.IntN(4) == 0 {
			in.absent = append(in.absent, name)
		}
	}
	for range 1 + random.IntN(size) {
		r := row{id: random.IntN(keys), version: random.IntN(5), deletes: upsert && random.IntN(5) == 0, absent: in.absent,
			part: fmt.Sprint(random.IntN(3)), a: fmt.Sprintf(`"%d"`, random.IntN(1000)), b: []string{"null", "[]", "[1,2]"}[random.IntN(3)]}
		for _, name := range in.absent {
			*r.column(name) = "null"
		}
		in.rows, rows = append(in.rows, r.json()), append(rows, r)
	}
	return in, rows
}

func TestWritesMatchASerialModel(test *testing.T) {
	for seed, c := range []struct {
		memory            int64
		orderBy           string
		keys, size, steps int
	}{
		{64 << 20, "", 12, 10, 25}, {64 << 20, "version", 12, 20, 25},
		{256 << 10, "version", 1500, 3000, 3}, // spills
		{64 << 20, "", 2, 12_000, 2},          // one key spans batches of the merge
	} {
		random := rand.New(rand.NewPCG(uint64(seed), 7))
		t := newTable(test, c.memory, "id int, version int, part int, a string, b array<int>",
			commitlog.Definition{Key: []string{"id"}, OrderBy: c.orderBy, Partitions: []commitlog.Partition{{Column: "part"}}})
		want := model{}
		for step := range c.steps {
			before := len(want)
			var counts Counts
			switch kind := random.IntN(8); {
			case kind == 0 && c.steps > 5:
				counts.Deleted = t.delete("id % 3 = 0", false).Rows
				for id := 0; id < c.keys; id += 3 {
					delete(want, id)
				}
			case kind == 1 && c.steps > 5:
				in, rows := randomInput(random, c.keys, 3, false)
				counts = t.load(Overwrite, in)
				for id, stored := range want {
					if slices.ContainsFunc(rows, func(r row) bool { return r.part == stored.part }) {
						delete(want, id)
					}
				}
				want.upsert(rows, c.orderBy != "")
			default:
				first, rows := randomInput(random, c.keys, c.size, true)
				second, more := randomInput(random, c.keys, c.size, true)
				counts = t.load(Upsert, first, second)
				want.upsert(append(rows, more...), c.orderBy != "")
			}
			if got := t.lines("_hoodie_record_key", "_hoodie_partition_path", "*"); !slices.Equal(got, want.lines()) {
				t.Fatalf("seed %d, step %d: the table has\n%.2000q, want\n%.2000q", seed, step, fmt.Sprint(got), fmt.Sprint(want.lines()))
			}
			if counts.Inserted-counts.Deleted != int64(len(want)-before) {
				t.Fatalf("seed %d, step %d: %+v, from %d rows to %d", seed, step, counts, before, len(want))
			}
		}
		if spilled := t.opts.Spill.Written() > 0; spilled != (c.memory < 1<<20) {
			t.Errorf("seed %d: spilled = %v", seed, spilled)
		}
	}
}
