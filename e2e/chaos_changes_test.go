package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestChaosOfChanges(t *testing.T) {
	t.Parallel()
	chaosOfChanges(t, 80, 1)
}

func TestSoakChaosOfChanges(t *testing.T) {
	soak(t)
	chaosOfChanges(t, 1000, 10)
}

// account is a row of the keyed table, but for its key.
type account struct {
	version int
	shelf   string // the partition
}

// accounts is the serial model of some of the table's keys.
type accounts map[int]account

func (a accounts) lines() (lines []string) {
	for id, account := range a {
		lines = append(lines, fmt.Sprintf("%d,%d,%s\n", id, account.version, account.shelf))
	}
	slices.Sort(lines)
	return lines
}

func (a accounts) csv() string { return "id,version,shelf\n" + strings.Join(a.lines(), "") }

// Each owner changes its own range of keys, one operation at a time, so it knows what they must hold.
// But the owners' rows share files, and all of them upsert the keys below the first range.
const keysPerOwner, sharedKeys = 1_000_000, 3

type owner struct {
	*chaos
	first, next int // its lowest key, and its lowest unused one
	rows        accounts
	shared      *sharedAccounts
	inputs      string
}

type sharedAccounts struct {
	versions atomic.Int64
	sync.Mutex
	rows accounts
}

func chaosOfChanges(t *testing.T, commits, often int) {
	c, shared := newChaos(t), &sharedAccounts{rows: accounts{}}
	c.do(t, "create", append([]string{
		"--schema", "id bigint, version bigint, shelf string, n int, price decimal(5,1)",
		"--key", "id", "--order-by", "version", "--partition-by", "shelf", "publish=iceberg,delta",
	}, chaosSettings...)...)
	var owners []*owner
	var actors []func()
	for i := 1; i <= 6; i++ {
		o := &owner{c, i * keysPerOwner, i * keysPerOwner, accounts{}, shared, t.TempDir()}
		owners, actors = append(owners, o), append(actors, o.act)
	}
	evolving := newEvolver(c, (len(owners)+1)*keysPerOwner)
	c.run(commits, often, append(actors, evolving.act)...)

	all := maps.Clone(shared.rows)
	for _, o := range owners {
		maps.Copy(all, o.rows)
	}
	want := evolving.finish()
	for id, account := range all {
		want.Rows = append(want.Rows, row{"id": id, "version": account.version, "shelf": account.shelf})
	}
	c.judge(func() contents { return want })
	t.Run("published", func(t *testing.T) { c.holds(t, want, publishedReaders...) })
	t.Run("pruned", func(t *testing.T) {
		c.prunes(t, want, "shelf = 'left'", func(r row) bool { return r["shelf"] == "left" }, func(file string) bool { return !strings.Contains(file, "/shelf=left/") })
	})
}

func anyShelf() string { return []string{"left", "right"}[rand.N(2)] }

// act makes one change, through any number of kills, and compares the owner's rows with its model.
func (o *owner) act() {
	version := int(o.shared.versions.Add(1))
	input := accounts{o.next: {version, anyShelf()}, o.next + 1: {version, anyShelf()}}
	o.next += 2
	known := slices.Collect(maps.Keys(o.rows))
	op := []string{"upsert", "upsert", "upsert", "bulk_insert", "bulk_insert", "insert", "overwrite", "delete"}[rand.N(8)]
	if len(known) == 0 {
		op = "bulk_insert"
	}
	o.note(op)

	switch op {
	case "upsert":
		id, contested := rand.N(sharedKeys), account{version, anyShelf()}
		input[known[rand.N(len(known))]], input[id] = account{version, anyShelf()}, contested
		o.shared.Lock()
		if version > o.shared.rows[id].version {
			o.shared.rows[id] = contested
		}
		o.shared.Unlock()
	case "overwrite":
		own := fmt.Sprint("own-", o.first)
		maps.DeleteFunc(o.rows, func(_ int, a account) bool { return a.shelf == own })
		for id := range input {
			input[id] = account{version, own}
		}
	}
	if op == "delete" {
		id := known[rand.N(len(known))]
		o.insist(func() *process { return o.ingest(o.t, "delete", o.table, "--where", fmt.Sprint("id = ", id)) })
		delete(o.rows, id)
	} else {
		file := writeFile(o.t, o.inputs, fmt.Sprint(version, ".csv"), input.csv())
		o.insist(func() *process { return o.loader(o.t, file, "--op", op) })
		maps.DeleteFunc(input, func(id int, _ account) bool { return id < sharedKeys })
		maps.Copy(o.rows, input)
	}

	output, ok := o.cat("--columns", "id,version,shelf", "--where", fmt.Sprintf("id >= %d and id < %d", o.first, o.first+keysPerOwner))
	if !ok || o.t.Failed() {
		return
	}
	_, body, _ := strings.Cut(output, "\n")
	if got, want := slices.Sorted(strings.Lines(body)), o.rows.lines(); !slices.Equal(got, want) {
		o.t.Errorf("after the %s of version %d:\n got %q\nwant %q", op, version, got, want)
	}
}
