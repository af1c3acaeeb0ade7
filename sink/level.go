package sink

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/commitlog/hudi"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// maxFolderBytes is the longest name that file systems, and so MinIO, allow.
const maxFolderBytes = 255

// Ids that name no folder.
const (
	bad    = -1
	unseen = -2
)

const nullID = 0

// level numbers the values of one partition column.
type level struct {
	column   int
	field    arrow.Field
	style    Style
	verbatim bool     // values are whole paths
	folders  []string // by id
	byText   map[string]int32
	byBits   map[uint64]int32 // spares the formatting of numbers and times
	byEntry  map[batch.DictionaryID][]int32
	text     []byte
	widened  []int32
	overflow error
}

func newLevel(column int, field arrow.Field, style Style) *level {
	l := &level{
		column: column, field: field, style: style,
		byText: map[string]int32{}, byBits: map[uint64]int32{}, byEntry: map[batch.DictionaryID][]int32{},
	}
	l.folders = []string{nullID: l.spell(hudi.DefaultPartition)}
	return l
}

// newFolderLevel reads the folders of rows that already have them.
func newFolderLevel() *level {
	l := newLevel(partitionPathColumn, schema.NewField(schema.PartitionPath, arrow.BinaryTypes.String), Style{})
	l.verbatim, l.folders[nullID] = true, ""
	return l
}

// identify sets the id of each row's folder, or bad.
func (l *level) identify(record arrow.Record, ids []int32) error {
	column := record.Column(l.column)
	if dictionary, ok := column.(*array.Dictionary); ok {
		l.identifyEntries(dictionary, ids)
		return l.overflow
	}
	lookUp := l.lookUp(column)
	for row := range ids {
		ids[row] = lookUp(row)
	}
	return l.overflow
}

func (l *level) identifyEntries(column *array.Dictionary, ids []int32) {
	entries := array.MakeFromData(column.Data().Dictionary())
	defer entries.Release()
	identity := batch.IdentifyDictionary(column.Data())
	table, known := l.byEntry[identity]
	if !known && len(l.byEntry) > runtime.GOMAXPROCS(0) { // each parser has one dictionary at a time
		clear(l.byEntry)
	}
	for len(table) < entries.Len() {
		table = append(table, unseen)
	}
	l.byEntry[identity] = table

	lookUp, hasNulls := l.lookUp(entries), batch.Validity(column.Data()) != nil
	for row, entry := range batch.Indices(column.Data(), &l.widened) {
		if hasNulls && column.IsNull(row) {
			ids[row] = nullID
			continue
		}
		if table[entry] == unseen {
			table[entry] = lookUp(int(entry))
		}
		ids[row] = table[entry]
	}
}

// lookUp returns a function from a row of a plain array to its id.
func (l *level) lookUp(column arrow.Array) func(row int) int32 {
	text := valuetext.Text(column)
	byText := func(row int) int32 {
		l.text = text(l.text[:0], row)
		return l.idOf(l.text)
	}
	find := byText
	if fixed, ok := column.DataType().(arrow.FixedWidthDataType); ok && fixed.BitWidth() == 32 {
		find = throughBits(l.byBits, batch.Values[uint32](column.Data()), byText)
	} else if ok && fixed.BitWidth() == 64 {
		find = throughBits(l.byBits, batch.Values[uint64](column.Data()), byText)
	}
	if batch.Validity(column.Data()) == nil {
		return find
	}
	return func(row int) int32 {
		if column.IsNull(row) {
			return nullID
		}
		return find(row)
	}
}

func throughBits[T uint32 | uint64](ids map[uint64]int32, values []T, byText func(row int) int32) func(row int) int32 {
	var previous T
	id := int32(unseen)
	return func(row int) int32 {
		if value := values[row]; value != previous || id == unseen {
			var ok bool
			if id, ok = ids[uint64(value)]; !ok {
				id = byText(row)
				ids[uint64(value)] = id
			}
			previous = value
		}
		return id
	}
}

func (l *level) idOf(value []byte) int32 {
	if id, ok := l.byText[string(value)]; ok {
		return id
	}
	folder, reason := l.folder(value)
	if reason != "" {
		return bad
	}
	if len(l.folders) > maxPartitions {
		l.overflow = tooManyPartitions(folder)
		return bad
	}
	id := int32(len(l.folders))
	l.folders, l.byText[string(value)] = append(l.folders, folder), id
	return id
}

// folder names the folder of a value's text, or gives the reason why there can be none.
func (l *level) folder(value []byte) (folder, reason string) {
	if l.verbatim {
		return string(value), ""
	}
	if l.field.Type.ID() == arrow.TIMESTAMP { // the only form that Spark reads from a path
		value = bytes.Replace(bytes.TrimSuffix(value, []byte("Z")), []byte("T"), []byte(" "), 1)
	}
	switch string(value) {
	case "":
		return "", "Hudi cannot keep an empty string as a partition value; to load it as null, pass --null ''"
	case hudi.DefaultPartition:
		return "", "Hudi uses this text for the partition of nulls; to load it as null, pass --null " + hudi.DefaultPartition
	}
	folder = l.spell(string(value))
	for name := range strings.SplitSeq(folder, "/") { // there is only one, unless the style leaves slashes in
		if len(name) > maxFolderBytes || len(folder) > maxPathBytes {
			return "", fmt.Sprintf("its partition folder's name would have %d bytes, and the limit is %d; partition by a shorter value", len(folder), maxFolderBytes)
		}
		if name == "" || name[0] == '.' || strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || c == '\\' }) {
			return "", fmt.Sprintf("the table does not escape its partition values, and %q cannot be a data folder; change the value", folder)
		}
	}
	return folder, ""
}

func (l *level) spell(value string) string {
	folder := l.field.Name + "=" + value
	if !l.style.Unescaped {
		folder = hudi.PartitionFolder(l.field.Name, value)
	}
	if l.style.BareFolders {
		return folder[len(l.field.Name+"="):]
	}
	return folder
}
