package batch

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

const (
	mostRecodedEntries = 8192
	mostRecodedText    = 128 << 10
	mostTranslations   = 64
)

// Recoder moves one column's batches from the dictionaries of their parsers to a single one,
// so that rows of different batches can be mixed and stay small. The zero value is ready.
type Recoder struct {
	codes        map[string]uint16 // by the bytes of the value
	translations map[DictionaryID][]uint16
	values, text *memory.Buffer // values holds offsets if there is text
	textBytes    int
	full         bool
	scratch      []int32
}

// Recode returns a column in the recoder's dictionary if it can, and else plain. The caller releases both.
func (r *Recoder) Recode(budget *Budget, column arrow.Array) arrow.Array {
	data := column.Data()
	if data.DataType().ID() != arrow.DICTIONARY || r.full {
		return Plain(budget, column)
	}
	translation := r.translate(budget, data)
	if r.full = translation == nil; r.full {
		return Plain(budget, column)
	}
	buffers := []*memory.Buffer{nil, budget.Buffer(data.Len() * arrow.Uint16SizeBytes)}
	defer buffers[1].Release()
	codes, last := View[uint16](buffers[1].Bytes()), uint32(len(translation)-1)
	for row, index := range Indices(data, &r.scratch) {
		codes[row] = translation[min(uint32(index), last)] // a null row's index is arbitrary
	}
	if valid := Validity(data); valid != nil {
		buffers[0] = budget.Buffer((data.Len() + 7) / 8)
		defer buffers[0].Release()
		bitutil.CopyBitmap(valid, data.Offset(), data.Len(), buffers[0].Bytes(), 0)
	}
	indices := array.NewData(arrow.PrimitiveTypes.Uint16, data.Len(), buffers, nil, column.NullN(), 0)
	defer indices.Release()
	entries := []*memory.Buffer{nil, r.values}
	if r.text != nil { // cut off, so that no reader strays into what is being added
		entries = append(entries, memory.SliceBuffer(r.text, 0, r.textBytes))
		defer entries[2].Release()
	}
	dictionary := array.NewData(data.Dictionary().DataType(), len(r.codes), entries, nil, 0, 0)
	defer dictionary.Release()
	return withDictionary(indices, dictionary)
}

// translate returns the code of each entry of a column's dictionary, or nil if they do not fit.
func (r *Recoder) translate(budget *Budget, column arrow.ArrayData) []uint16 {
	entries, width := column.Dictionary(), 0
	if kind, fixed := entries.DataType().(arrow.FixedWidthDataType); fixed {
		width = kind.BitWidth() / 8
	}
	isText := entries.DataType().ID() == arrow.STRING || entries.DataType().ID() == arrow.BINARY
	if width == 0 && !isText || Validity(entries) != nil || r.codes == nil && budget.Crowded() {
		return nil
	}
	if r.codes == nil {
		r.codes, r.translations = map[string]uint16{}, map[DictionaryID][]uint16{}
		r.values = budget.Buffer((mostRecodedEntries + 1) * max(width, arrow.Int32SizeBytes))
		if isText {
			r.text, View[int32](r.values.Bytes())[0] = budget.Buffer(mostRecodedText), 0
		}
	}
	if len(r.translations) > mostTranslations {
		clear(r.translations)
	}
	id := IdentifyDictionary(column)
	translation := r.translations[id]
	if len(translation) == 0 {
		translation = make([]uint16, 0, entries.Len()+1)
	}
	for i := len(translation); i < entries.Len(); i++ {
		var value []byte
		if isText {
			offsets := Offsets(entries)
			value = Text(entries)[offsets[i]:offsets[i+1]]
		} else {
			value = buffer(entries, 1)[(entries.Offset()+i)*width:][:width]
		}
		code, ok := r.codes[string(value)]
		if !ok {
			if code, ok = r.add(value); !ok {
				return nil
			}
		}
		translation = append(translation, code)
	}
	r.translations[id] = translation
	return translation[:max(len(translation), 1)]
}

func (r *Recoder) add(value []byte) (code uint16, ok bool) {
	next := len(r.codes)
	switch {
	case next == mostRecodedEntries || r.textBytes+len(value) > mostRecodedText:
		return 0, false
	case r.text == nil:
		copy(r.values.Bytes()[next*len(value):], value)
	default:
		r.textBytes += copy(r.text.Bytes()[r.textBytes:], value)
		View[int32](r.values.Bytes())[next+1] = int32(r.textBytes)
	}
	r.codes[string(value)] = uint16(next)
	return uint16(next), true
}

// Release frees the dictionary, once no column uses it.
func (r *Recoder) Release() {
	for _, b := range []*memory.Buffer{r.values, r.text} {
		if b != nil {
			b.Release()
		}
	}
	*r = Recoder{}
}
