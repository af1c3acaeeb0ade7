package transform

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/dustin/go-humanize"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/pipeline"
)

// MergeJoin joins two inputs that are sorted by their keys, ascending.
// A key with a null in it matches nothing, and may stand anywhere.
type MergeJoin struct {
	On  []string `yaml:"on" required:"true" expr:"true" doc:"The key: columns that both inputs have, or pairs such as customer = id, the first input on the left."`
	How string   `yaml:"how" enum:"inner,left,right,full" default:"inner" doc:"Whose rows are kept without a match."`
}

// Traits implements pipeline.Operator.
func (MergeJoin) Traits() pipeline.Traits { return pipeline.Traits{Order: pipeline.OnDemand} }

// Prepare implements pipeline.Operator.
func (m MergeJoin) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := errors.Join(pipeline.WantInputs(inputs, 2), oneOf("how", m.How, "inner", "left", "right", "full")); err != nil {
		return nil, err
	}
	keys, err := bindJoinKeys(inputs, m.On)
	if err != nil {
		return nil, blame("on", err)
	}
	j := &join{env: env}
	j.left = joinSide{join: j, input: 0, keyed: keys.sides[0], outer: m.How == "left" || m.How == "full"}
	j.right = joinSide{join: j, input: 1, keyed: keys.sides[1], outer: m.How == "right" || m.How == "full"}
	fields, rightFields := inputs[0].Fields(), []arrow.Field(nil)
	for i := range fields {
		j.columns = append(j.columns, joinColumn{i, -1})
	}
	for i, f := range inputs[1].Fields() {
		key := slices.IndexFunc(keys.each, func(key joinKey) bool { return key.shared && key.columns[1] == i })
		if key < 0 {
			j.columns, rightFields = append(j.columns, joinColumn{-1, i}), append(rightFields, f)
		} else if shared := keys.each[key].columns[0]; j.right.outer { // as with USING, it comes from the side that has a row
			j.columns[shared] = joinColumn{keys.sides[0].Outputs()[key], keys.sides[1].Outputs()[key]}
			fields[shared].Type = keys.sides[0].Schema().Field(j.columns[shared].left).Type
		}
	}
	j.output = joinFields(fields, rightFields, "_right")
	return &pipeline.Plan{Schema: j.output, Run: j.run}, nil
}

// joinColumn says which column of each side an output column comes from, or -1.
type joinColumn struct{ left, right int }

type join struct {
	env         *pipeline.Env
	port        *pipeline.Port
	output      *arrow.Schema
	columns     []joinColumn
	left, right joinSide
	// group is the right rows that have the key being matched.
	group []batch.Pick
	err   error
}

// joinSide is the place of a join in one input.
type joinSide struct {
	*join
	input int
	keyed *expr.Projection
	outer bool

	held       []pipeline.Batch // the last is being read; the others have rows of the group
	groupBytes int64            // of the batches that the group fills
	widest     int64
	keys       batch.Keys
	null       []bool
	row        int
	ended      bool
	previous   []byte       // the last key without a null
	picks      []batch.Pick // for the output rows so far
}

var noRow = batch.Pick{Source: -1}

func (j *join) run(_ context.Context, port *pipeline.Port) error {
	j.port = port
	left, right := &j.left, &j.right
	left.held, right.held = []pipeline.Batch{emptyBatch(left.keyed.Schema())}, []pipeline.Batch{emptyBatch(right.keyed.Schema())}
	defer func() { release(append(left.held, right.held...)) }()
	var key []byte
	// Both inputs are read to their ends, as a row out of order may hide a match anywhere.
	for j.err == nil {
		switch hasLeft, hasRight := left.more(), right.more(); {
		case j.err != nil:
		case !hasLeft && !hasRight:
			j.flush()
			return j.err
		case !hasRight || hasLeft && bytes.Compare(left.key(), right.key()) < 0:
			left.skip()
		case !hasLeft || !bytes.Equal(left.key(), right.key()):
			right.skip()
		default:
			key = append(key[:0], left.key()...)
			j.match(key)
		}
	}
	return j.err
}

func (j *join) match(key []byte) {
	for ; j.right.more() && bytes.Equal(j.right.key(), key); j.right.row++ {
		j.group = append(j.group, j.right.pick())
	}
	for ; j.left.more() && bytes.Equal(j.left.key(), key); j.left.row++ {
		for _, partner := range j.group {
			j.add(j.left.pick(), partner)
		}
	}
	j.group = j.group[:0]
}

func (j *join) add(left, right batch.Pick) {
	j.left.picks, j.right.picks = append(j.left.picks, left), append(j.right.picks, right)
	if rows := len(j.left.picks); rows == batchRows || int64(rows)*(j.left.widest+j.right.widest) >= batchBytes {
		j.flush()
	}
}

func (j *join) flush() {
	rows := len(j.left.picks)
	defer func() { j.left.picks, j.right.picks = j.left.picks[:0], j.right.picks[:0] }()
	if rows == 0 || j.err != nil {
		return
	}
	columns := make([]arrow.Array, 0, len(j.columns))
	for _, from := range j.columns {
		sources, picks := j.left.sources(from.left), j.left.picks
		if from.left < 0 {
			picks = j.right.picks
		} else if from.right >= 0 {
			picks = slices.Clone(picks)
			for i, other := range j.right.picks {
				if picks[i] == noRow {
					picks[i] = batch.Pick{Source: other.Source + int32(len(sources)), Row: other.Row}
				}
			}
		}
		column, err := batch.Interleave(j.env.Budget, append(sources, j.right.sources(from.right)...), picks)
		if j.err = err; err != nil {
			release(columns)
			return
		}
		columns = append(columns, column)
	}
	j.err = j.port.Emit(newBatch(j.output, columns...))
}

func (s *joinSide) sources(column int) (arrays []arrow.Array) {
	for _, b := range s.held {
		if column >= 0 {
			arrays = append(arrays, b.Record.Column(column))
		}
	}
	return arrays
}

func (s *joinSide) key() []byte { return s.keys.At(s.row) }

func (s *joinSide) pick() batch.Pick {
	return batch.Pick{Source: int32(len(s.held) - 1), Row: int32(s.row)}
}

// skip moves past a row that has no match.
func (s *joinSide) skip() {
	if s.outer && s.input == 0 {
		s.add(s.pick(), noRow)
	} else if s.outer {
		s.add(noRow, s.pick())
	}
	s.row++
}

// more moves to a row whose key has no null, and reports whether there is one.
func (s *joinSide) more() bool {
	for s.err == nil && !s.ended {
		switch {
		case s.row == len(s.null):
			if s.flush(); s.err == nil {
				s.err = s.read()
			}
		case s.null[s.row]:
			s.skip()
		default:
			return true
		}
	}
	return false
}

func (s *joinSide) read() error {
	in, err := s.port.Read(s.input)
	if s.ended = err == io.EOF; s.ended { //nolint:errorlint // Read never wraps it
		return nil
	}
	if err != nil {
		return err
	}
	keyed, err := s.keyed.Apply(s.env.Budget, in, s.env.Reject)
	if in.Release(); err != nil {
		return err
	}
	s.dropSpent()
	s.held, s.widest, s.row = append(s.held, keyed), max(s.widest, widestRow(keyed.Record.Columns())), 0
	if err := s.checkGroupFits(); err != nil {
		return err
	}
	return s.encode(keyed)
}

// dropSpent releases the batches before the one in which the group starts.
func (s *joinSide) dropSpent() {
	spent := len(s.held)
	if s.input == 1 && len(s.group) > 0 {
		spent = int(s.group[0].Source)
	}
	if spent == 0 { // the group goes on through another whole batch
		s.groupBytes += batch.Bytes(s.held[len(s.held)-1].Record)
		return
	}
	release(s.held[:spent])
	s.held, s.widest, s.groupBytes = slices.Delete(s.held, 0, spent), 0, 0
	for _, b := range s.held {
		s.widest = max(s.widest, widestRow(b.Record.Columns()))
	}
	if s.input == 1 {
		for i := range s.group {
			s.group[i].Source -= int32(spent)
		}
	}
}

// checkGroupFits bounds the right rows of one key, which are all held while the left ones meet them.
func (s *joinSide) checkGroupFits() error {
	limit := max(s.env.Budget.Limit()/2, batchBytes)
	if s.input == 0 || s.groupBytes+8*int64(len(s.group)) <= limit {
		return nil
	}
	return fmt.Errorf("the rows of the second input with %s take more than %s; put that input first, or raise the memory",
		showKey(s.env.Budget, s.keyed, s.previous), humanize.IBytes(uint64(limit)))
}

// encode makes the keys of a batch, and checks their order.
func (s *joinSide) encode(in pipeline.Batch) error {
	columns := plainColumns(s.env.Budget, pickColumns(in, s.keyed.Outputs()))
	defer release(columns)
	s.keys.Encode(s.env.Budget, in.Rows(), columns, nil)
	s.null = s.null[:0]
	previous := s.previous
	for row := range in.Rows() {
		if s.null = append(s.null, hasNull(columns, row)); s.null[row] {
			continue
		}
		if bytes.Compare(previous, s.keys.At(row)) > 0 {
			return &pipeline.BadRowError{Origin: in.Origin, Line: in.Lines.Of(row), Reason: fmt.Sprintf(
				"the %s input is not sorted by its key: %s comes after %s; put a sort step before it", ordinals[s.input],
				showKey(s.env.Budget, s.keyed, s.keys.At(row)), showKey(s.env.Budget, s.keyed, previous))}
		}
		previous = s.keys.At(row)
	}
	s.previous = append(s.previous[:0], previous...)
	return nil
}
