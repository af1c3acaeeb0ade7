package transform

import (
	"slices"

	"ingest/internal/expr"
	"ingest/pipeline"
)

// Steps work out their Needs before anything is checked. Text that does not parse needs every
// column, and Prepare reports it.

// withColumnsOf adds the columns that expressions use to wanted.
func withColumnsOf(wanted pipeline.Wanted, expressions ...string) pipeline.Wanted {
	for _, text := range expressions {
		e, err := expr.Parse(text)
		if err != nil {
			return nil
		}
		wanted = with(wanted, e.Columns()...)
	}
	return wanted
}

func columnsOfList(items []string) pipeline.Wanted {
	list, err := parseList(items)
	names, all := list.Columns()
	if err != nil || all {
		return nil
	}
	return with(pipeline.Wanted{}, names...)
}

func with(wanted pipeline.Wanted, names ...string) pipeline.Wanted {
	if wanted == nil {
		return nil
	}
	return append(wanted, names...)
}

// without removes a column that the step makes. Another spelling stays, as it may be another column.
func without(wanted pipeline.Wanted, name string) pipeline.Wanted {
	return slices.DeleteFunc(wanted, func(other string) bool { return other == name })
}
