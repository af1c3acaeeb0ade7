package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"io"
)

const (
	magic = "PAR1"
	// gatherBytes is the most that is gathered into one write.
	gatherBytes = 256 << 10
)

// File stores row groups, and ends with a footer. One goroutine at a time uses it.
type File struct {
	encoder *Encoder
	out     io.Writer
	size    int64
	rows    int64
	// groups is the footer's entry for each row group, encoded.
	groups     []byte
	groupCount int
	totals     []total // of each leaf
}

type total struct {
	nulls  int64
	bounds bounds
}

// NewFile starts a file. It writes nothing yet.
func (e *Encoder) NewFile(w io.Writer) *File {
	return &File{encoder: e, out: w, totals: make([]total, len(e.leaves))}
}

// Size returns the bytes written, and before Close about those that the footer will add.
func (f *File) Size() int64 { return f.size + int64(len(f.groups)) }

// Rows returns the number of rows written.
func (f *File) Rows() int64 { return f.rows }

// Write adds a row group, whose generated columns have all been set.
func (f *File) Write(g *Group) error {
	gathered := f.encoder.budget.Raw(gatherBytes)[:0]
	defer f.encoder.budget.Free(gathered)
	if f.size == 0 {
		gathered = append(gathered, magic...)
	}
	f.groups = appendRowGroup(f.groups, g, f.size+int64(len(gathered)))
	put := func(part []byte) error {
		if len(part) < gatherBytes/4 && len(gathered)+len(part) <= gatherBytes {
			gathered = append(gathered, part...)
			return nil
		}
		err := f.write(gathered, part)
		gathered = gathered[:0]
		return err
	}
	for i := range g.chunks {
		c := &g.chunks[i]
		f.totals[i].bounds.merge(c.leaf, c.bounds)
		for p := range c.allPages {
			f.totals[i].nulls += int64(p.nulls)
			if err := put(p.stored); err != nil {
				return err
			}
		}
	}
	for i := range g.chunks {
		if err := put(g.chunks[i].filter); err != nil {
			return err
		}
	}
	f.rows += int64(g.rows)
	f.groupCount++
	return f.write(gathered)
}

func (f *File) write(parts ...[]byte) error {
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := f.out.Write(part); err != nil {
			return err
		}
		f.size += int64(len(part))
	}
	return nil
}

// Close writes the footer, and leaves the destination open.
func (f *File) Close() error {
	e := f.encoder
	block := e.budget.Raw(len(e.schemaFields) + len(f.groups) + 4*len(e.leaves) + 128)[:0]
	defer e.budget.Free(block)
	if f.size == 0 {
		block = append(block, magic...)
	}
	footer := appendFooter(block, f)
	f.groups = nil
	return f.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer)-len(block))), magic...))
}

// Statistics bounds one leaf column of a whole file.
type Statistics struct {
	FieldID int32
	Nulls   int64
	// Min and Max are encoded as in a footer, and nil where there is no bound.
	Min, Max []byte
}

// Statistics describes the first leaf columns that have a field id, with text cut to about boundBytes.
func (f *File) Statistics(columns, boundBytes int) []Statistics {
	all := make([]Statistics, 0, min(columns, len(f.totals)))
	for i, l := range f.encoder.leaves {
		if l.fieldID != 0 && len(all) < columns {
			all = append(all, f.LeafStatistics(i, boundBytes))
		}
	}
	return all
}

// LeafStatistics describes one leaf column.
func (f *File) LeafStatistics(index, boundBytes int) Statistics {
	l := f.encoder.leaves[index]
	least, most := f.totals[index].bounds.encode(l, min(boundBytes, maxBoundBytes))
	return Statistics{l.fieldID, f.totals[index].nulls, bytes.Clone(least), bytes.Clone(most)}
}
