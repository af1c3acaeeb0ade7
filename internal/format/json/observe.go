package json

import (
	"slices"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/format/textfile"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

// observer walks well-formed rows. Its methods return the offset after a value.
type observer struct {
	data    []byte
	locale  *infer.Locale
	nulls   []string
	seen    infer.Columns
	added   int // fields, since they were last counted
	tooMany bool
	keys    []string // of the objects being walked
	scratch []byte
}

func (f *file) Observe(b *textfile.Block, locale *infer.Locale) (*infer.Columns, error) {
	o := &observer{data: b.Data, locale: locale, nulls: f.source.Options.Null}
	for rows := f.newCursor(b); !o.tooMany; {
		row, ok := rows.next()
		if !ok {
			return &o.seen, nil
		}
		if reason := jsonlex.RowFault(b.Data, row.start, row.end); reason != "" {
			f.passOver(row.line, reason)
			continue
		}
		o.object(jsonlex.Space(b.Data, row.start), o.seen.Named)
	}
	return nil, f.source.TooManyColumns()
}

func (f *file) passOver(line int64, reason string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.firstBad == nil || line < f.firstBad.Line {
		f.firstBad = &batch.BadRowError{Origin: f.source.Input.Origin, Line: line, Reason: reason}
	}
}

// Columns fails if there are none because every row is malformed.
func (f *file) Columns(seen *infer.Columns) (*infer.Columns, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if seen.Count() == 0 && f.firstBad != nil {
		return nil, f.firstBad
	}
	return seen, nil
}

// object also reports whether a key is there twice.
func (o *observer) object(at int, field func(key string) (*infer.Shape, bool)) (end int, repeats bool) {
	first := len(o.keys)
	at, more := jsonlex.First(o.data, at)
	for more {
		keyEnd, value := jsonlex.Key(o.data, at)
		var unescaped []byte
		key := kernel.String(jsonlex.KeyText(o.data[at:keyEnd], &unescaped))
		o.keys = append(o.keys, key)
		if o.tooMany {
			at = jsonlex.ValueEnd(o.data, value, schema.MaxDepth)
		} else {
			shape, added := field(key)
			if added {
				o.count()
			}
			at = o.value(value, shape)
		}
		at, more = jsonlex.Next(o.data, at, '{')
	}
	keys := o.keys[first:]
	if o.keys = o.keys[:first]; first == 0 {
		return at, false
	}
	slices.Sort(keys)
	return at, len(slices.Compact(keys)) < len(keys)
}

// count checks the limit now and then, as fields also vanish when a struct becomes a map.
func (o *observer) count() {
	if o.added++; o.added == format.MaxColumns {
		o.added, o.tooMany = 0, o.seen.Count() > format.MaxColumns
	}
}

func (o *observer) value(at int, shape *infer.Shape) (end int) {
	switch first := o.data[at]; {
	case shape.IsText() && !o.locale.Thorough:
		return jsonlex.ValueEnd(o.data, at, schema.MaxDepth)
	case first == '{':
		shape.AddObject()
		end, repeats := o.object(at, shape.Field)
		if repeats {
			shape.AddText()
		}
		return end
	case first == '[':
		elements := shape.AddList()
		at, more := jsonlex.First(o.data, at)
		for more {
			at, more = jsonlex.Next(o.data, o.value(at, elements), '[')
		}
		return at
	case first == '"':
		end = jsonlex.StringEnd(o.data, at)
		if text, ok := jsonlex.Unquote(o.data[at:end], &o.scratch); ok && !slices.Contains(o.nulls, kernel.String(text)) {
			shape.AddString(kernel.String(text), o.locale)
		}
		return end
	}
	end = jsonlex.WordEnd(o.data, at)
	if word := kernel.String(o.data[at:end]); word != "null" && !slices.Contains(o.nulls, word) {
		shape.AddCell(word, o.locale)
	}
	return end
}
