package parquetwrite

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

const maxGroupBytes = 16 << 20

// Encoder holds what all files of one schema share. It is safe for concurrent use.
type Encoder struct {
	budget       *batch.Budget
	codec        codec
	elements     []format.SchemaElement
	schemaFields []byte  // the start of every footer
	columns      []*node // of a record
	leaves       []*leaf // of a file
	given        []*leaf // those that come from records
	workers      chan struct{}

	heldBytes, heldBatches atomic.Int64 // of live Rows
	// spareColumns holds those of released Rows, of which small files and many partitions make thousands.
	spareColumns sync.Pool
}

// node is a field of the schema.
type node struct {
	name     string
	typ      arrow.DataType
	required bool
	children []*node
	leaf     *leaf
}

// leaf is a column of a file.
type leaf struct {
	path                 []string
	fieldID              int32
	typ                  arrow.DataType
	physical             format.Type
	width                int // of a value in memory; 0 for text and binary
	storedWidth          int // of a decimal in a file
	maxDef, maxRep       byte
	sequential, filtered bool

	// What did not pay is left untried for a while.
	dictionaryRest, packedRest, plainRest rest
}

func (l *leaf) name() string { return strings.Join(l.path, ".") }

// rest counts down attempts to skip.
type rest struct{ left atomic.Int32 }

func (r *rest) start(attempts int32) { r.left.Store(attempts) }
func (r *rest) skip() bool           { return r.left.Load() > 0 && r.left.Add(-1) >= 0 }

// NewEncoder prepares to write files of storable columns.
func NewEncoder(s *arrow.Schema, opts Options) (*Encoder, error) {
	compression, err := ParseCompression(string(opts.Compression))
	if err != nil {
		return nil, err
	}
	if s.NumFields() == 0 {
		return nil, errors.New("a Parquet file needs at least one column")
	}
	e := &Encoder{budget: opts.Budget, codec: codecs[compression], workers: make(chan struct{}, runtime.GOMAXPROCS(0)+1)}
	e.elements = append(e.elements, format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(s.NumFields()))})
	for _, field := range s.Fields() {
		first := len(e.leaves)
		column, err := e.addField(field, format.Optional, leafPlace{})
		if err != nil {
			return nil, err
		}
		e.leaves[first].sequential = slices.Contains(opts.Sequential, field.Name)
		e.leaves[first].filtered = slices.Contains(opts.Filtered, field.Name)
		if !slices.Contains(opts.Generated, field.Name) {
			e.columns = append(e.columns, column)
			e.given = append(e.given, e.leaves[first:]...)
		}
	}
	e.schemaFields, err = encodeSchema(e.elements)
	return e, err
}

// GroupBytes is the size of row group that suits the budget when there is one Stream.
func (e *Encoder) GroupBytes() int64 { return min(maxGroupBytes, e.budget.Limit()/16) }

// Leaves returns the number of columns in a file.
func (e *Encoder) Leaves() int { return len(e.leaves) }

// Crowded reports that Rows hold enough memory, and that those waiting for more should move on.
func (e *Encoder) Crowded() bool {
	// Few rows can pin large buffers, which only the budget sees.
	const fewBatches = 16
	return e.heldBytes.Load() > e.budget.Limit()/4 || e.heldBatches.Load() > fewBatches && e.budget.Crowded()
}

// leafPlace is the path and the levels that a field's ancestors give it.
type leafPlace struct {
	path     []string
	def, rep byte
}

func (p leafPlace) enter(name string, repetition format.FieldRepetitionType) leafPlace {
	p.path = append(slices.Clip(p.path), name)
	if repetition != format.Required {
		p.def++
	}
	if repetition == format.Repeated {
		p.rep++
	}
	return p
}

func (e *Encoder) addField(field arrow.Field, repetition format.FieldRepetitionType, place leafPlace) (*node, error) {
	place = place.enter(field.Name, repetition)
	n := &node{name: strings.Join(place.path, "."), typ: schema.Logical(field.Type), required: repetition == format.Required}
	element := format.SchemaElement{Name: field.Name, RepetitionType: thrift.New(repetition), FieldID: schema.FieldID(field)}
	children := slices.Clone(schema.Children(n.typ))
	if len(children) == 0 {
		n.leaf = &leaf{path: place.path, fieldID: element.FieldID, typ: n.typ, maxDef: place.def, maxRep: place.rep}
		if !n.leaf.describe(&element) {
			return nil, n.unstorable()
		}
		e.elements, e.leaves = append(e.elements, element), append(e.leaves, n.leaf)
		return n, nil
	}

	group := format.SchemaElement{RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(int32(len(children)))}
	element.NumChildren = thrift.New(int32(1))
	switch n.typ.ID() {
	case arrow.STRUCT:
		element.NumChildren = group.NumChildren
	case arrow.LIST:
		annotate(&element, deprecated.List, &format.ListType{})
		group.Name, children[0].Name = "list", "element"
	case arrow.MAP:
		annotate(&element, deprecated.Map, &format.MapType{})
		group.Name, children[0].Name, children[1].Name = "key_value", "key", "value"
	default:
		return nil, n.unstorable()
	}
	e.elements = append(e.elements, element)
	if group.Name != "" {
		e.elements, place = append(e.elements, group), place.enter(group.Name, format.Repeated)
	}
	if place.def > math.MaxUint8-2 {
		return nil, fmt.Errorf("column %q is nested too deeply", place.path[0])
	}
	for i, field := range children {
		repetition := format.Optional
		if n.typ.ID() == arrow.MAP && i == 0 {
			repetition = format.Required
		}
		child, err := e.addField(field, repetition, place)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
	}
	return n, nil
}

func (n *node) unstorable() error {
	return fmt.Errorf("column %q has the type %s, which cannot be written as Parquet; cast it", n.name, schema.TypeName(n.typ))
}

// describe settles how a leaf is stored, and reports whether it can be.
func (l *leaf) describe(element *format.SchemaElement) bool {
	switch t := l.typ.(type) {
	case *arrow.BooleanType:
		l.physical, l.width = format.Boolean, 1
	case *arrow.Int32Type:
		l.physical, l.width = format.Int32, 4
	case *arrow.Date32Type:
		l.physical, l.width = format.Int32, 4
		annotate(element, deprecated.Date, &format.DateType{})
	case *arrow.Int64Type:
		l.physical, l.width = format.Int64, 8
	case *arrow.TimestampType:
		if t.Unit != arrow.Microsecond {
			return false
		}
		l.physical, l.width = format.Int64, 8
		annotate(element, deprecated.TimestampMicros,
			&format.TimestampType{IsAdjustedToUTC: t.TimeZone != "", Unit: format.TimeUnit{Value: &format.MicroSeconds{}}})
	case *arrow.Float32Type:
		l.physical, l.width = format.Float, 4
	case *arrow.Float64Type:
		l.physical, l.width = format.Double, 8
	case *arrow.Decimal128Type:
		if t.Precision < 1 || t.Precision > schema.MaxPrecision || t.Scale < 0 || t.Scale > t.Precision {
			return false
		}
		// Spark misreads decimals stored as integers when it rewrites a Hudi file.
		l.physical, l.width = format.FixedLenByteArray, 16
		l.storedWidth = int(math.Ceil((float64(t.Precision)*math.Log2(10) + 1) / 8))
		element.TypeLength = thrift.New(int32(l.storedWidth))
		element.Precision, element.Scale = thrift.New(t.Precision), thrift.New(t.Scale)
		annotate(element, deprecated.Decimal, &format.DecimalType{Precision: t.Precision, Scale: t.Scale})
	case *arrow.StringType:
		l.physical = format.ByteArray
		annotate(element, deprecated.UTF8, &format.StringType{})
	case *arrow.BinaryType:
		l.physical = format.ByteArray
	default:
		return false
	}
	element.Type = thrift.New(l.physical)
	return true
}

func annotate(element *format.SchemaElement, converted deprecated.ConvertedType, logical format.LogicalTypeValue) {
	element.ConvertedType, element.LogicalType.Value = thrift.New(converted), logical
}
