package transform

import (
	"bytes"
	"context"
	"errors"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/pipeline"
)

// Deduplicate keeps the first row of each key, in order. Nulls count as equal.
type Deduplicate struct {
	Keys []string `yaml:"keys" expr:"true" doc:"The columns or expressions that make rows the same. Without it, every column."`
}

// Traits implements pipeline.Operator.
func (Deduplicate) Traits() pipeline.Traits { return pipeline.Traits{NeedsEnd: true} }

// Needs implements pipeline.Narrower.
func (d Deduplicate) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	if len(d.Keys) == 0 {
		return nil
	}
	return withColumnsOf(downstream, d.Keys...)
}

// Prepare implements pipeline.Operator.
func (d Deduplicate) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	keys, err := bindAll(d.Keys, inputs[0])
	if err != nil {
		return nil, blame("keys", err)
	}
	keyed := expr.Append(inputs[0], keys...)
	return &pipeline.Plan{Schema: inputs[0], Run: func(ctx context.Context, port *pipeline.Port) error {
		run := deduplication{env: env, port: port, output: inputs[0], keys: keyed.Outputs(), memory: reservation{budget: env.Budget}}
		run.numberer = newNumberer(env, run.seen.AddAll)
		defer run.memory.resize(0)
		err := eachKeyed(env, port, 0, keyed, func(in pipeline.Batch) error { return run.add(ctx, in) })
		if err == nil && run.detour != nil {
			err = run.finishDetour(ctx)
		}
		return errors.Join(err, run.detour.close())
	}}, nil
}

// deduplication streams while the keys seen fit in memory. After that, rows with other keys take a detour.
type deduplication struct {
	env    *pipeline.Env
	port   *pipeline.Port
	output *arrow.Schema
	keys   []int // none means every column

	seen     batch.KeySet
	memory   reservation
	numberer *numberer
	detour   *detour
}

func (d *deduplication) keyColumns(b pipeline.Batch) []arrow.Array {
	if len(d.keys) == 0 {
		return b.Record.Columns()
	}
	return pickColumns(b, d.keys)
}

func (d *deduplication) add(ctx context.Context, in pipeline.Batch) error {
	next := int32(d.seen.Len())
	var rows []int32
	for row, id := range d.numberer.number(in.Rows(), d.keyColumns(in)) {
		if id == next {
			next++
		} else if id >= 0 {
			continue
		}
		rows = append(rows, int32(row))
	}
	fresh := batch.Take(d.env.Budget, in, rows)
	defer fresh.Release()
	if d.detour == nil {
		if d.memory.outgrown(2*d.seen.Bytes(), d.seen.Bytes()) { // it is about to double
			d.detour, d.numberer.find = newDetour(d.env, nil), d.seen.FindAll
			d.memory.resize(d.seen.Bytes())
		}
		return d.port.Emit(leading(d.output, fresh))
	}
	if len(rows) == 0 {
		return nil
	}
	waiting := leading(d.output, fresh)
	defer waiting.Release()
	return d.detour.add(ctx, waiting, d.keyColumns(fresh))
}

func (d *deduplication) finishDetour(ctx context.Context) error {
	d.seen = batch.KeySet{}
	d.memory.resize(0)
	keys := sorted(ctx, d.detour.byKey)
	defer keys.release()
	var previous []byte
	for ; keys.more(); keys.row++ {
		if bytes.Equal(keys.bytes(0), previous) {
			continue
		}
		previous = append(previous[:0], keys.bytes(0)...)
		if d.detour.numbers = append(d.detour.numbers, keys.integer(1)); len(d.detour.numbers) < batchRows {
			continue
		}
		if err := d.detour.record(ctx, nil); err != nil {
			return err
		}
	}
	if err := errors.Join(keys.failure(), d.detour.record(ctx, nil)); err != nil {
		return err
	}
	return d.detour.rejoin(ctx, func(waiting pipeline.Batch, _ []pipeline.Batch, picks []batch.Pick) error {
		var rows []int32
		for row, pick := range picks {
			if pick.Source >= 0 {
				rows = append(rows, int32(row))
			}
		}
		return d.port.Emit(batch.Take(d.env.Budget, waiting, rows))
	})
}
