package transform

import (
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// Kinds returns the steps as pipeline files name them. Postgres is a form of the step read.
func Kinds() []spec.Kind {
	return []spec.Kind{
		kind[Generate]("generate", "Makes rows whose column `id` counts from 1.",
			`rows: {generate: {rows: 1000, columns: {bucket: id % 10}}}`),
		kind[Filter]("filter", "Keeps the rows for which a condition is true.",
			`paid: {from: orders, filter: {where: status = 'paid' AND amount > 0}}`),
		kind[Select]("select", "Keeps, orders, renames and computes columns, as SQL's SELECT does.",
			`slim: {from: orders, select: {columns: [id, amount AS total, 'round(amount, 1) AS rough']}}`),
		kind[Rename]("rename", "Gives columns new names, all at once.",
			`named: {from: orders, rename: {columns: {id: order_id}}}`),
		kind[Cast]("cast", "Converts columns, as CAST does: it rounds, and a value that does not fit is a bad row.",
			`typed: {from: orders, cast: {columns: {amount: 'decimal(9,2)'}}}`),
		kind[AddConstants]("add_constants", "Adds columns that have one value, or replaces those of the same name.",
			`marked: {from: orders, add_constants: {columns: {shop: north, since: 2025-03-01}, types: {since: date}}}`),
		kind[Compute]("compute", "Adds columns, or replaces those of the same name.",
			`taxed: {from: orders, compute: {columns: {tax: amount * 0.2, gross: amount + tax}}}`),
		kind[Switch]("switch", "Sends each row to the output of the first condition that it meets, or else to `default`. "+
			"Later steps read `from: route.big` or `from: route.default`. The rows of an output that no step reads are dropped.",
			`route: {from: orders, switch: {cases: {big: amount >= 100, refund: amount < 0}}}`),
		kind[Flatten]("flatten", "Replaces structs by their fields, at every depth: `address.city` becomes `address_city`.",
			`flat: {from: orders, flatten: {columns: [address]}}`),
		kind[Explode]("explode", "Gives a row for each element of a list, or each entry of a map.",
			`tagged: {from: orders, explode: {column: tags, position: n}}`),
		kind[Union]("union", "Passes on the rows of all its inputs as they arrive, so only each input's own order is kept. "+
			"Columns match by name, and are null for an input that lacks them.",
			`all: {from: [orders, returns], union: {}}`),
		kind[Deduplicate]("deduplicate", "Keeps the first row of each key, in order. Nulls count as equal. To keep the newest, sort first.",
			`once: {from: orders, deduplicate: {keys: [id]}}`),
		kind[GroupBy]("group_by", "Gives one row for each key, sorted by the keys. Without keys, it gives one row.",
			`totals: {from: orders, group_by: {keys: [customer], aggregate: {spent: sum(amount), orders: count(*)}}}`),
		kind[Sort]("sort", "Orders rows. Equal ones keep their order, nulls come last, and text sorts by its UTF-8 bytes.",
			`ranked: {from: orders, sort: {by: [customer, amount DESC]}}`),
		kind[StreamLookup]("stream_lookup", "Adds to each row the values that its key has in another step's rows, or nulls. "+
			"A key with a null matches nothing. Without `values`, a name that is taken gets the suffix `_lookup`.",
			`joined: {from: orders, stream_lookup: {lookup: returns, on: [id], values: [amount AS refunded]}}`),
		kind[MergeJoin]("merge_join", "Joins two inputs that are sorted by their keys, ascending; a row out of order ends the run. "+
			"A key with a null matches nothing. A key that is named once appears once. A name that is taken gets the suffix `_right`.",
			`joined: {from: [orders, returns], merge_join: {on: [id], how: left}}`),
		kind[Blocking]("blocking", "Passes nothing on until its input has ended.",
			`held: {from: orders, blocking: {cache_size: 50000}}`),
	}
}

func kind[T any, P interface {
	*T
	pipeline.Operator
}](name, doc, example string) spec.Kind {
	return spec.Kind{Name: name, Doc: doc, Example: example, New: func() pipeline.Operator { return P(new(T)) }}
}
