package pipeline

import (
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/pipeline/rowset"
)

// Emit is EmitTo for a step with one output.
func (p *Port) Emit(rows Batch) error { return p.EmitTo(0, rows) }

// EmitTo gives a batch to every consumer of one of Plan.Outputs. It waits for this copy's turn and
// for room. It takes over the caller's hold, even when it fails, and drops a batch without rows.
func (p *Port) EmitTo(output int, rows Batch) error {
	if rows.Record == nil {
		return nil
	}
	defer rows.Release()
	if rows.Rows() == 0 {
		return nil
	}
	if err := p.step.checkOutput(output, rows.Record); err != nil {
		return err
	}
	hops := p.step.outputs[output]
	if err := p.admit(hops, rows.Rows()); err != nil {
		return err
	}
	if len(hops) > 1 {
		for _, column := range rows.Record.Columns() {
			fillCaches(column)
		}
	}
	for _, h := range hops {
		rows.Retain()
		h.rowset.Put(rowset.Item{Batch: rows})
	}
	p.wakeConsumers(hops)
	for i := range hops {
		spill, err := p.awaitRoom(hops[i : i+1])
		if err != nil {
			return err
		}
		if spill {
			if err := hops[i].spilling.Spill(); err != nil {
				return fmt.Errorf("hop %s has to spill: %w", hops[i].name, err)
			}
		}
	}
	return nil
}

// fillCaches works out what Arrow would on first use, which consumers must not race to do.
func fillCaches(column arrow.Array) {
	column.NullN()
	switch column := column.(type) {
	case *array.Dictionary:
		fillCaches(column.Indices())
		fillCaches(column.Dictionary())
	case *array.Struct:
		for i := range column.NumField() {
			fillCaches(column.Field(i))
		}
	case *array.Map:
		fillCaches(column.Keys())
		fillCaches(column.Items())
		fillCaches(column.ListValues())
	case array.ListLike:
		fillCaches(column.ListValues())
	}
}

// checkOutput catches a step that breaks its plan here, rather than in the step that reads it.
func (s *step) checkOutput(output int, record arrow.Record) error {
	if output < 0 || output >= len(s.outputs) {
		return fmt.Errorf("it emits to output %d, but its plan has %d outputs", output, len(s.outputs))
	}
	declared := s.plan.Schema
	matches := int(record.NumCols()) == declared.NumFields()
	for i := 0; matches && i < declared.NumFields(); i++ {
		columnType := record.Column(i).DataType()
		if dictionary, ok := columnType.(*arrow.DictionaryType); ok {
			columnType = dictionary.ValueType
		}
		matches = columnType.ID() == declared.Field(i).Type.ID()
	}
	if !matches {
		return fmt.Errorf("it emits the columns (%s), but its plan declares (%s)", describe(record.Schema()), describe(declared))
	}
	return nil
}

// admit waits for the port's turn, and refuses rows that the step's traits have ruled out.
func (p *Port) admit(hops []*hop, rows int) error {
	s := p.step
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	if err := p.awaitTurn(); err != nil {
		return err
	}
	switch {
	case s.traits.Blocking && !allEnded(s.inputs):
		return errors.New("it declares Blocking, but emits before its input has ended")
	case s.traits.Order == SidesFirst && len(s.inputs) > 1 && !allEnded(s.inputs[1:]):
		return errors.New("it declares SidesFirst, but emits before its side inputs have ended")
	}
	for _, h := range hops {
		if h.ended {
			return fmt.Errorf("rows reach hop %s after its loop has ended, because a step in the loop held them back; "+
				"if that is a lookup, give the run enough memory for its table", h.name)
		}
	}
	s.figures.RowsOut += int64(rows)
	return nil
}

func (p *Port) awaitTurn() error {
	if p.turn == 0 {
		p.openTurn()
	}
	return p.await(forTurn, nil)
}

// awaitRoom waits until a hop is within its capacity, or reports that it should spill instead.
func (p *Port) awaitRoom(one []*hop) (spill bool, err error) {
	h := one[0]
	if h.feedback {
		return h.rowset.Full(), nil
	}
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	if err := p.await(forRoom, one); err != nil || h.spillLeave == 0 {
		return false, err
	}
	h.spillLeave--
	return true, nil
}

// broadcast puts a marker on every hop that leaves the step. Feedback hops carry rows only.
func (p *Port) broadcast(marker rowset.Item) {
	for _, hops := range p.step.outputs {
		for _, h := range hops {
			if !h.feedback {
				h.rowset.Put(marker)
			}
		}
		p.wakeConsumers(hops)
	}
}

func (p *Port) wakeConsumers(hops []*hop) {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	for _, h := range hops {
		h.to.wake()
	}
}
