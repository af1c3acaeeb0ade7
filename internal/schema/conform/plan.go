package conform

import (
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// Plan converts batches of one schema to another. It is safe for concurrent use.
type Plan struct {
	to         *arrow.Schema
	opts       Options
	from       []int // the source of each column, or -1
	converters []Converter
	missing    []string
	// last is the schema of the last batch, which spares making another with the same dictionary types.
	last atomic.Pointer[arrow.Schema]
}

// New matches the columns of two schemas. One that to lacks is an *UnknownColumnError.
func New(from, to *arrow.Schema, opts Options) (*Plan, error) {
	p := &Plan{to: to, opts: opts, converters: make([]Converter, to.NumFields())}
	p.last.Store(to)
	targets := to.Fields()
	var err error
	if p.from, err = (&rules{Options: opts}).checkFields(from.Fields(), targets, "", &p.missing); err != nil {
		return nil, err
	}
	for i, target := range targets {
		p.converters[i].to, p.converters[i].rules = target.Type, rules{Options: opts, declared: opts.Round}
	}
	if opts.Declared != nil {
		for _, i := range schema.Match(targets, schema.OriginalNames(opts.Declared.Fields())) {
			if i >= 0 {
				p.converters[i].declared = true
			}
		}
	}
	return p, nil
}

// Missing returns the columns and struct fields that will be null, because the source lacks them.
func (p *Plan) Missing() []string { return p.missing }

// Apply converts a batch, less the rows that Reject leaves out. The caller releases both batches.
func (p *Plan) Apply(b batch.Batch) (batch.Batch, error) {
	columns := make([]arrow.Array, len(p.from))
	var failures []Failure
	for i, source := range p.from {
		if source < 0 {
			columns[i] = nulls(p.opts.Budget, p.converters[i].to, b.Rows())
			continue
		}
		var failed []Failure
		columns[i], failed = p.converters[i].Convert(b.Record.Column(source))
		for _, failure := range failed {
			failure.field = schema.OriginalName(b.Record.Schema().Field(source)) + failure.field
			failure.malformed = failure.malformed || p.converters[i].declared
			failures = append(failures, failure)
		}
	}
	converted := b
	converted.Record = batch.NewRecord(p.last.Load(), columns, b.Rows())
	p.last.Store(converted.Record.Schema())
	if len(failures) == 0 {
		return converted, nil
	}
	defer converted.Release()
	kept, err := p.reject(b, firstOfEachRow(failures))
	if err != nil {
		return batch.Batch{}, err
	}
	return batch.Take(p.opts.Budget, converted, kept), nil
}

// reject reports the failures, and returns the other rows.
func (p *Plan) reject(b batch.Batch, failures []Failure) (kept []int32, err error) {
	raw := valuetext.Object(schema.DisplayNames(b.Record.Schema().Fields()), b.Record.Columns())
	for row := range b.Rows() {
		if len(failures) == 0 || failures[0].Row != row {
			kept = append(kept, int32(row))
			continue
		}
		f := failures[0]
		failures = failures[1:]
		if err := p.opts.Reject.Row(&batch.BadRowError{Origin: b.Origin, Line: b.Lines.Of(row), Column: f.field,
			Value: f.Value, Raw: string(raw(nil, row)), Reason: f.Reason, Misfit: !f.malformed}); err != nil {
			return nil, err
		}
	}
	return kept, nil
}
