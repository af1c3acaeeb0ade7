package scan

import (
	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
	"ingest/internal/schema/conform"
)

// layout is how to read the files of one schema. For a small file, working it out costs as much as decoding.
type layout struct {
	schema  *arrow.Schema
	stored  []int // the file's column for each of the input, or -1
	columns []int // those that it has
	plan    *conform.Plan
}

func (s *Scan) layoutOf(file *arrow.Schema) (_ *layout, err error) {
	l := &layout{schema: file, stored: schema.LocateStored(file.Fields(), s.input.Fields())}
	var fields []arrow.Field
	for _, column := range l.stored {
		if column >= 0 {
			l.columns, fields = append(l.columns, column), append(fields, file.Field(column))
		}
	}
	l.plan, err = s.planFor(arrow.NewSchema(fields, nil))
	return l, err
}
