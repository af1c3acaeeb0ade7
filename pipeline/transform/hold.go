package transform

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/pipeline"
)

// Sort orders rows. Equal ones keep their order.
type Sort struct {
	By []string `yaml:"by" required:"true" expr:"true" doc:"Columns or expressions, each with an optional DESC and NULLS FIRST."`
}

// Traits implements pipeline.Operator. The one copy sorts on several cores.
func (Sort) Traits() pipeline.Traits { return pipeline.Traits{NeedsEnd: true, Blocking: true} }

// Needs implements pipeline.Narrower.
func (s Sort) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	keys, err := s.parse()
	if err != nil {
		return nil
	}
	for _, key := range keys {
		downstream = with(downstream, key.Expr.Columns()...)
	}
	return downstream
}

func (s Sort) parse() ([]expr.SortKey, error) {
	if len(s.By) == 0 {
		return nil, errors.New("name at least one key")
	}
	var all []expr.SortKey
	for _, text := range s.By {
		keys, err := expr.ParseSortKeys(text)
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	return all, nil
}

// Prepare implements pipeline.Operator.
func (s Sort) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	parsed, err := s.parse()
	if err != nil {
		return nil, blame("by", err)
	}
	values, keys := make([]*expr.Bound, len(parsed)), make([]batch.SortKey, len(parsed))
	for i, key := range parsed {
		if values[i], err = key.Expr.Bind(inputs[0]); err != nil {
			return nil, blame("by", err)
		}
		if len(values[i].Columns()) == 0 {
			return nil, blame("by", fmt.Errorf("%s is the same for every row; name a column", key.Expr))
		}
	}
	keyed := expr.Append(inputs[0], values...)
	for i, column := range keyed.Outputs() {
		keys[i] = batch.SortKey{Column: column, Descending: parsed[i].Descending, NullsFirst: parsed[i].NullsFirst}
	}
	sorter := batch.NewSorter(env.Budget, env.Spill, keyed.Schema(), keys)
	return &pipeline.Plan{Schema: inputs[0], Close: sorter.Close, Run: func(ctx context.Context, port *pipeline.Port) error {
		if err := eachKeyed(env, port, 0, keyed, func(in pipeline.Batch) error { return sorter.Add(ctx, in) }); err != nil {
			return err
		}
		return errors.Join(sorter.Drain(ctx, func(sorted pipeline.Batch) error {
			defer sorted.Release()
			return port.Emit(leading(inputs[0], sorted))
		}), sorter.Close())
	}}, nil
}

// eachKeyed lends work the batches of an input, with the columns that keyed adds.
func eachKeyed(env *pipeline.Env, port *pipeline.Port, input int, keyed *expr.Projection, work func(pipeline.Batch) error) error {
	return port.Each(input, func(in pipeline.Batch) error {
		out, err := keyed.Apply(env.Budget, in, env.Reject)
		if err != nil {
			return err
		}
		defer out.Release()
		if out.Rows() == 0 {
			return nil
		}
		return work(out)
	})
}

// Blocking passes nothing on until its input has ended.
type Blocking struct {
	Pass      string `yaml:"pass" enum:"all,last" default:"all" doc:"Whether to pass on all rows, or only the last."`
	CacheSize int64  `yaml:"cache_size" doc:"The most rows to keep in memory; the rest wait on disk. Without it, the memory budget decides."`
}

// Traits implements pipeline.Operator.
func (Blocking) Traits() pipeline.Traits { return pipeline.Traits{NeedsEnd: true, Blocking: true} }

// Needs implements pipeline.Narrower.
func (Blocking) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted { return downstream }

// Prepare implements pipeline.Operator.
func (b Blocking) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := errors.Join(pipeline.WantInputs(inputs, 1), oneOf("pass", b.Pass, "all", "last")); err != nil {
		return nil, err
	}
	if b.CacheSize < 0 {
		return nil, blame("cache_size", errors.New("it cannot be negative"))
	}
	if b.Pass == "last" {
		return &pipeline.Plan{Schema: inputs[0], Run: func(_ context.Context, port *pipeline.Port) error { return passLast(env, port) }}, nil
	}
	queue := batch.NewQueue(env.Budget, env.Spill)
	return &pipeline.Plan{Schema: inputs[0], Close: queue.Close, Run: func(_ context.Context, port *pipeline.Port) error {
		var rows int64
		err := port.Each(0, func(in pipeline.Batch) error {
			rows += int64(in.Rows())
			return queue.Add(in, b.CacheSize > 0 && rows > b.CacheSize)
		})
		if err != nil {
			return err
		}
		return queue.Drain(port.Emit)
	}}, nil
}

func passLast(env *pipeline.Env, port *pipeline.Port) error {
	var last cursor
	defer last.release()
	err := port.Each(0, func(in pipeline.Batch) error {
		last.release()
		in.Retain()
		last.block = in
		return nil
	})
	if err != nil || last.block.Record == nil {
		return err
	}
	return port.Emit(batch.Take(env.Budget, last.block, []int32{int32(last.block.Rows() - 1)}))
}
