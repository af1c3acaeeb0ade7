package parquetwrite

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"

	"ingest/internal/batch"
)

// define returns the definition levels under a nullable field: one more where it is not null.
func (r *Rows) define(data arrow.ArrayData, parent []byte, def byte) []byte {
	valid := batch.Validity(data)
	if valid == nil && parent == nil {
		return nil
	}
	defs := r.allocate(data.Len())
	if valid != nil {
		spreadBits(defs, valid, data.Offset(), def)
	} else {
		fill(defs, def+1)
	}
	for i, level := range parent {
		own := defs[i]
		if level < def {
			own = level
		}
		defs[i] = own
	}
	return defs
}

// lacksValue reports whether a field that cannot be null is.
func lacksValue(data arrow.ArrayData, defs []byte, def byte) bool {
	valid := batch.Validity(data)
	for i := 0; valid != nil && i < data.Len(); i++ {
		if (defs == nil || defs[i] == def) && bitutil.BitIsNotSet(valid, data.Offset()+i) {
			return true
		}
	}
	return false
}

// expand gives each element of a list or map a slot, and one to each list without elements.
// It returns the elements, spaced out to match.
func (r *Rows) expand(lists arrow.ArrayData, at levels, def, rep byte) (arrow.ArrayData, levels) {
	offsets := batch.Offsets(lists)
	first, end := offsets[0], offsets[lists.Len()]
	most := int(end-first) + lists.Len()
	block := r.encoder.budget.Raw(4 * most)
	defer r.encoder.budget.Free(block)
	elements, defs, reps := batch.View[int32](block), r.allocate(most), r.allocate(most)
	starts := batch.View[int32](r.allocate(4 * (r.length + 1)))[:0]

	slots, hasGaps := 0, false
	for i := range lists.Len() {
		ownDef, ownRep := def, byte(0)
		if at.defs != nil {
			ownDef = at.defs[i]
		}
		if at.reps != nil {
			ownRep = at.reps[i]
		}
		if ownRep == 0 {
			starts = append(starts, int32(slots))
		}
		if ownDef < def || offsets[i] == offsets[i+1] {
			elements[slots], defs[slots], reps[slots] = -1, ownDef, ownRep
			slots, hasGaps = slots+1, true
			continue
		}
		for element := offsets[i]; element < offsets[i+1]; element++ {
			elements[slots], defs[slots], reps[slots] = element, def+1, ownRep
			slots, ownRep = slots+1, rep+1
		}
	}

	expanded := levels{reps: reps[:slots], starts: append(starts, int32(slots))}
	if !hasGaps {
		return r.keep(array.NewSliceData(lists.Children()[0], int64(first), int64(end))), expanded
	}
	expanded.defs = defs[:slots]
	return r.derive(lists.Children()[0], func(all arrow.Array) arrow.Array {
		return batch.TakeArray(r.encoder.budget, all, elements[:slots])
	}), expanded
}

func fill(levels []byte, level byte) {
	if len(levels) == 0 {
		return
	}
	levels[0] = level
	for done := 1; done < len(levels); done *= 2 {
		copy(levels[done:], levels[:done])
	}
}
