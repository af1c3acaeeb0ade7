package batch

import (
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
)

// Queue keeps batches in order, with their origins and lines: in memory until the budget is
// Crowded, and then on disk. It takes one call at a time.
type Queue struct {
	budget *Budget
	held   heldQueue
	spill  lazySpillFile
}

// NewQueue returns an empty Queue. The caller closes it.
func NewQueue(budget *Budget, dir *SpillDir) *Queue {
	return &Queue{budget: budget, spill: lazySpillFile{dir: dir}}
}

// Add borrows a batch. With toDisk, it is spilled even if there is room.
func (q *Queue) Add(b Batch, toDisk bool) error {
	if toDisk || q.budget.Crowded() {
		return q.held.spill(q.budget, &q.spill, b, false)
	}
	q.held.keep(b)
	return nil
}

// Drain hands the batches over to emit, oldest first.
func (q *Queue) Drain(emit func(Batch) error) error {
	for !q.held.empty() {
		b, err := q.held.take(q.budget)
		if err == nil {
			err = emit(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close drops what is left. It may be called more than once.
func (q *Queue) Close() error {
	q.held.release()
	return q.spill.close()
}

// lazySpillFile is made by the first of several goroutines that needs it.
type lazySpillFile struct {
	dir  *SpillDir
	once sync.Once
	file *SpillFile
	err  error
}

func (l *lazySpillFile) open() (*SpillFile, error) {
	l.once.Do(func() { l.file, l.err = l.dir.Create() })
	return l.file, l.err
}

func (l *lazySpillFile) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

// held is a batch in memory, or else in a file.
type held struct {
	batch Batch
	file  *SpillFile
	place Spilled
	// dictionaries stay in memory for the columns that were written as indices alone.
	dictionaries []arrow.ArrayData
}

type heldQueue []held

func (q *heldQueue) empty() bool { return len(*q) == 0 }

func (q *heldQueue) keep(b Batch) {
	b.Retain()
	*q = append(*q, held{batch: b})
}

func (q *heldQueue) spill(budget *Budget, to *lazySpillFile, b Batch, keepDictionaries bool) error {
	file, err := to.open()
	if err != nil {
		return err
	}
	h, columns := held{file: file}, make([]arrow.Array, b.Record.NumCols())
	for i, column := range b.Record.Columns() {
		if column.DataType().ID() != arrow.DICTIONARY || !keepDictionaries {
			column.Retain()
			columns[i] = column
			continue
		}
		if h.dictionaries == nil {
			h.dictionaries = make([]arrow.ArrayData, len(columns))
		}
		h.dictionaries[i] = column.Data().Dictionary()
		h.dictionaries[i].Retain()
		columns[i] = column.(*array.Dictionary).Indices()
		columns[i].Retain()
	}
	b.Record = NewRecord(b.Record.Schema(), columns, b.Rows())
	defer b.Release()
	h.place, err = file.Write(budget, b)
	*q = append(*q, h)
	return err
}

func (q *heldQueue) take(budget *Budget) (Batch, error) {
	h := (*q)[0]
	(*q)[0], *q = held{}, (*q)[1:]
	if h.file == nil {
		return h.batch, nil
	}
	defer h.release()
	b, err := h.file.Read(budget, h.place)
	if err != nil || h.dictionaries == nil {
		return b, err
	}
	defer b.Release()
	columns := make([]arrow.Array, len(h.dictionaries))
	for i, column := range b.Record.Columns() {
		if columns[i] = column; h.dictionaries[i] == nil {
			column.Retain()
		} else {
			columns[i] = withDictionary(column.Data(), h.dictionaries[i])
		}
	}
	coded := b
	coded.Record = NewRecord(b.Record.Schema(), columns, b.Rows())
	return coded, nil
}

func withDictionary(indices, dictionary arrow.ArrayData) arrow.Array {
	kind := &arrow.DictionaryType{IndexType: indices.DataType(), ValueType: dictionary.DataType()}
	data := array.NewData(kind, indices.Len(), indices.Buffers(), nil, indices.NullN(), indices.Offset())
	data.SetDictionary(dictionary)
	return adopt(data)
}

func (h held) release() {
	if h.file == nil {
		h.batch.Release()
	}
	for _, dictionary := range h.dictionaries {
		if dictionary != nil {
			dictionary.Release()
		}
	}
}

func (q *heldQueue) release() {
	for _, h := range *q {
		h.release()
	}
	*q = nil
}
