package transform_test

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/spec"
	"ingest/pipeline/transform"
)

func small(t *testing.T) tables {
	return tables{
		"orders": batchtest.Table(t,
			batchtest.Column{Definition: "id bigint", Values: `1, 2, 2, null, 4`},
			batchtest.Column{Definition: `"Unit Price" bigint`, Values: `10, 0, 30, 40, 9223372036854775807`},
			batchtest.Column{Definition: "address struct<city string>", Values: `{"city": "a"}, null, null, null, null`},
			batchtest.Column{Definition: "tags array<int>", Values: `[1, 2], [], null, null, null`}),
		"returns": batchtest.Table(t,
			batchtest.Column{Definition: "id int", Values: `null, 2, 3`},
			batchtest.Column{Definition: "tags string", Values: `"n", "two", "three"`}),
	}
}

func TestResults(t *testing.T) {
	const slim = "a: {from: orders, select: {columns: [id, unit_price]}}\n"
	for steps, want := range map[string]string{
		slim + `b: {from: a, stream_lookup: {lookup: returns, on: id}}`: `id bigint, "Unit Price" bigint, tags string: ` +
			`1 10 null | 2 0 "two" | 2 30 "two" | null 40 null | 4 9223372036854775807 null`,
		slim + `b: {from: [returns, a], merge_join: {on: id, how: full}}`: `id bigint, tags string, "Unit Price" bigint: ` +
			`null "n" null | 1 null 10 | null null 40 | 2 "two" 0 | 2 "two" 30 | 3 "three" null | 4 null 9223372036854775807`,
		`b: {from: [returns, returns], merge_join: {on: id = id + 1}}`:                              `id int, tags string, id_right int, tags_right string: 3 "three" 2 "two"`,
		slim + `b: {from: a, group_by: {keys: id, aggregate: {total price: sum("unit price")}}}`:    `id bigint, "total price" bigint: 1 10 | 2 30 | 4 9223372036854775807 | null 40`,
		slim + `b: {from: a, deduplicate: {keys: id // 2}}`:                                         `id bigint, "Unit Price" bigint: 1 10 | 2 0 | null 40 | 4 9223372036854775807`,
		`b: {from: returns, sort: {by: id DESC}}`:                                                   `id int, tags string: 3 "three" | 2 "two" | null "n"`,
		`b: {from: returns, blocking: {pass: last}}`:                                                `id int, tags string: 3 "three"`,
		`b: {generate: {rows: 0}}`:                                                                  `id bigint: `,
		`b: {generate: {rows: 2}}` + "\nc: {from: b, add_constants: {columns: {note: it's, n: 5}}}": `id bigint, note string, n bigint: 1 "it's" 5 | 2 "it's" 5`,
		`b: {from: orders, explode: {column: tags, drop_empty: true}}` + "\nc: {from: b, flatten: {}}": `id bigint, "Unit Price" bigint, address_city string, tags int: ` +
			`1 10 "a" 1 | 1 10 "a" 2`,
	} {
		out := mustRun(t, small(t), roomy, steps)
		if got := schema.Format(out.schema) + ": " + strings.Join(out.rows, " | "); got != want {
			t.Errorf("%s\n got %s\nwant %s", steps, got, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for steps, want := range map[string]string{
		`a: {from: orders, filter: {where: unit_prise > 1}}`:                                        `did you mean "Unit Price"?`,
		`a: {from: orders, compute: {columns: {x: 1 / unit_price}}}`:                                `in.csv, line 3, column "Unit Price", value "0": 1 / unit_price: division by zero`,
		`a: {from: orders, rename: {columns: {id: tags}}}`:                                          `two columns named "tags"`,
		`a: {from: orders, cast: {columns: {id: 'int) + (1'}}}`:                                     `is not a type`,
		`a: {from: orders, add_constants: {columns: {x: y}, types: {x: date}}}`:                     `'y': `,
		`a: {from: orders, switch: {cases: {default: id > 1}}}`:                                     `already an output named "default"`,
		`a: {from: orders, flatten: {columns: tags}}`:                                               `"tags" is array<int>, not a struct`,
		`a: {from: orders, explode: {column: id}}`:                                                  `"id" is bigint, not a list or a map`,
		`a: {from: [orders, returns], union: {}}`:                                                   `column "tags" is string here, but array<int> in an earlier input`,
		`a: {from: orders, sort: {by: 1}}`:                                                          `1 is the same for every row`,
		`a: {from: orders, group_by: {aggregate: {n: sum(unit_price)}}}`:                            `column "n": a sum does not fit in a bigint`,
		`a: {from: orders, group_by: {aggregate: {n: sum(id) + 1}}}`:                                `a later compute step`,
		`a: {from: returns, group_by: {aggregate: {n: avg(tags)}}}`:                                 `avg takes numbers, but tags is string`,
		`a: {from: returns, group_by: {keys: id, aggregate: {id: count(*)}}}`:                       `a name of its own`,
		`a: {from: returns, stream_lookup: {lookup: orders, on: id}}`:                               `several of the rows that are looked up have id = 2; say which counts`,
		`a: {from: returns, stream_lookup: {lookup: orders, on: tags = id}}`:                        `tags is string in the first input, but id is bigint in the second`,
		`a: {from: returns, stream_lookup: {lookup: orders, on: id, values: tags}}`:                 `already have a column named "tags"`,
		`a: {from: [returns, orders], merge_join: {on: id = unit_price}}`:                           `line 3: the second input is not sorted by its key: Unit Price = 0 comes after Unit Price = 10`,
		`a: {from: [returns, returns], merge_join: {on: "tags = 'a'"}}`:                             `line 4: the first input is not sorted by its key: tags = "three" comes after tags = "two"`,
		"a: {generate: {rows: 700000}}\nb: {from: [returns, a], merge_join: {on: id = id * 0 + 2}}": `take more than 8.0 MiB; put that input first`,
	} {
		for _, how := range []setup{cramped, {memory: 1 << 20, copies: 1, batchRows: 1}} {
			if _, err := run(t, small(t), how, steps); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s\n got %v\nwant %s", steps, err, want)
			}
		}
	}
}

func TestRejectedRowsLeaveTheRest(t *testing.T) {
	for step, wantRows := range map[string]int{
		`filter: {where: 60 // unit_price >= 0}`:                                4,
		`sort: {by: 60 // unit_price}`:                                          4,
		`deduplicate: {keys: 60 // unit_price}`:                                 4,
		`group_by: {keys: id, aggregate: {n: max(60 // unit_price)}}`:           4,
		`stream_lookup: {lookup: returns, on: [60 // unit_price = id]}`:         4,
		"switch: {cases: {x: 60 // unit_price < 9}}}\nb: {from: a.x, union: {}": 4,
	} {
		graph, out, err := parse(small(t), cramped, "a: {from: orders, "+step+"}")
		if err == nil {
			err = execute(t, graph, out, cramped, func(bad *pipeline.BadRowError) error {
				out.rejected = append(out.rejected, fmt.Sprint(bad.Line))
				return nil
			})
		}
		if err != nil || len(out.rows) != wantRows || !slices.Equal(out.rejected, []string{"3"}) {
			t.Errorf("%s: %v, %+v", step, err, out)
		}
	}
}

func TestSpilledLookupLetsNoBarrierOvertakeItsRows(t *testing.T) {
	const steps = `a: {from: orders, stream_lookup: {lookup: returns, on: id}}`
	how := setup{memory: 64 << 20, copies: 2, batchRows: 60, barriers: true}
	want := mustRun(t, shop(t), how, steps)
	how.memory = 1
	if got := mustRun(t, shop(t), how, steps); got.spilled == 0 || len(got.atBarriers) < 3 || !slices.Equal(got.atBarriers, want.atBarriers) {
		t.Errorf("barriers came after %v rows, want %v; %d bytes were spilled", got.atBarriers, want.atBarriers, got.spilled)
	}
}

func TestMergeJoinHoldsOnlyTheCurrentKey(t *testing.T) {
	out := mustRun(t, nil, cramped, `l: {generate: {rows: 1500000}}
		r: {generate: {rows: 1500000}}
		j: {from: [l, r], merge_join: {on: id = id}}
		n: {from: j, group_by: {aggregate: {rows: count(*), apart: max(abs(id - id_right))}}}`)
	sameRows(t, "a long join of unique keys", out.rows, []string{"1500000 0"})
}

func TestBlockingSpillsPastItsCache(t *testing.T) {
	in := shop(t)
	all := mustRun(t, in, roomy, `a: {from: orders, blocking: {cache_size: 900}}`)
	some := mustRun(t, in, roomy, `a: {from: orders, blocking: {cache_size: 899}}`)
	if sameRows(t, "spilled", some.rows, all.rows); all.spilled > 0 || some.spilled == 0 {
		t.Errorf("%d and %d bytes were spilled", all.spilled, some.spilled)
	}
}

func TestSumOfDoublesIsRoundedOnceInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, scale := range []float64{1, 1e-3, 1e-25, 1e17, 1e290, 1e-315} {
		var values []string
		exact := new(big.Rat)
		for range 500 {
			v := scale * (1 + random.Float64()) * float64(random.IntN(200)-80)
			values = append(values, strconv.FormatFloat(v, 'g', -1, 64))
			exact.Add(exact, new(big.Rat).SetFloat64(v))
		}
		want, _ := exact.Float64()
		for _, how := range []setup{roomy, cramped} {
			random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
			in := tables{"orders": batchtest.Table(t, batchtest.Column{Definition: "x double", Values: strings.Join(values, ",")})}
			out := mustRun(t, in, how, `a: {from: orders, group_by: {aggregate: {total: sum(x)}}}`)
			if got, _ := strconv.ParseFloat(out.rows[0], 64); math.Abs(got-want) > math.Abs(want)*0x1p-53 {
				t.Errorf("at the scale %g, %+v: got %v, want %v", scale, how, got, want)
			}
		}
	}
	for values, want := range map[string]string{
		`1e30, 1, -1e30`: `1.0 0.3333333333333333`, `"+Inf", 1`: `"Infinity" "Infinity"`, `"+Inf", "-Inf"`: `"NaN" "NaN"`, `"NaN", 1`: `"NaN" "NaN"`, `0, "-0"`: `0.0 0.0`,
	} {
		in := tables{"orders": batchtest.Table(t, batchtest.Column{Definition: "x double", Values: values})}
		if got := mustRun(t, in, roomy, `a: {from: orders, group_by: {aggregate: {total: sum(x), mean: avg(x)}}}`).rows[0]; got != want {
			t.Errorf("%s: got %s, want %s", values, got, want)
		}
	}
}

func TestStepsAskOnlyForTheColumnsThatTheyUse(t *testing.T) {
	for _, c := range []struct {
		step       pipeline.Narrower
		input      int
		downstream pipeline.Wanted
		want       pipeline.Wanted
	}{
		{transform.Filter{Where: "b > 1"}, 0, pipeline.Wanted{"a"}, pipeline.Wanted{"a", "b"}},
		{transform.Filter{Where: "b > 1"}, 0, nil, nil},
		{transform.Select{Columns: []string{"a, x=b + 1"}}, 0, nil, pipeline.Wanted{"a", "b"}},
		{transform.Select{Columns: []string{"*, x=1"}}, 0, pipeline.Wanted{"a"}, nil},
		{transform.Compute{Columns: spec.Pairs{{Name: "x", Value: "a"}, {Name: "y", Value: "x + b"}}}, 0, pipeline.Wanted{"y"}, pipeline.Wanted{"b", "a"}},
		{transform.GroupBy{Aggregate: spec.Pairs{{Name: "n", Value: "count(*)"}}}, 0, nil, pipeline.Wanted{}},
		{transform.StreamLookup{On: []string{"a = b"}, Values: []string{"c AS x"}}, 0, pipeline.Wanted{"x", "d"}, pipeline.Wanted{"d", "a"}},
		{transform.StreamLookup{On: []string{"a = b"}, Values: []string{"c AS x"}}, 1, nil, pipeline.Wanted{"c", "b"}},
	} {
		if got := c.step.Needs(c.input, c.downstream); !slices.Equal(got, c.want) || (got == nil) != (c.want == nil) {
			t.Errorf("%+v needs %#v, want %#v", c.step, got, c.want)
		}
	}
}

func TestExamplesRun(t *testing.T) {
	const sources = "orders: {generate: {rows: 5, columns: {amount: id * 50.0, customer: id % 2, status: '''paid''', tags: 'split(status, ''i'')'}}}\n"
	for _, kind := range transform.Kinds() {
		steps, in := sources+kind.Example, tables(nil)
		switch {
		case kind.Name == "generate":
			steps = kind.Example
		case kind.Name == "flatten":
			steps, in = kind.Example, small(t)
		case kind.Name == "switch":
			steps += "\nall: {from: [route.big, route.refund, route.default], union: {}}"
		case strings.Contains(kind.Example, "returns"):
			steps = "returns: {generate: {rows: 2, columns: {amount: 1}}}\n" + steps
		}
		if out := mustRun(t, in, roomy, steps); len(out.rows) == 0 {
			t.Errorf("the example of %s gives no rows", kind.Name)
		}
	}
}

func TestGroupsOfManyBatchesComeOutWholeAndInOrder(t *testing.T) {
	const groups = 20_000
	steps := fmt.Sprintf(`a: {generate: {rows: %d}}
b: {from: a, group_by: {keys: k=%[2]d - id %% %[2]d, aggregate: {n: count(*), total: sum(id), most: max(id), last: last(id)}}}`, 3*groups, groups)
	var want []string
	for k := 1; k <= groups; k++ {
		first := cmp.Or(groups-k, groups)
		want = append(want, fmt.Sprint(k, 3, 3*first+3*groups, first+2*groups, first+2*groups))
	}
	for _, memory := range []int64{1, 8 << 20, 32 << 20, roomy.memory} {
		sameRows(t, fmt.Sprint("memory ", memory), mustRun(t, small(t), setup{memory: memory, copies: 3, batchRows: 1000}, steps).rows, want)
	}
}
