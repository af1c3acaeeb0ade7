// Package batchtest makes random rows for tests, in all the layouts that Arrow allows:
// sliced, behind dictionaries, and with values hidden under nulls.
package batchtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// EveryType is a schema with each storable type, and each kind of nesting.
func EveryType() *arrow.Schema {
	s, err := schema.Parse("flag boolean, small int, big bigint, single float, wide double, price decimal(9,2), " +
		"sum decimal(18,0), huge decimal(38,10), name string, blob binary, day date, at timestamp, " +
		"tags list<string>, grid list<list<bigint>>, point struct<x double, inner struct<ok boolean, note string>>, " +
		"attributes map<string,struct<n int, prices list<decimal(20,2)>>>")
	if err != nil {
		panic(err)
	}
	return schema.AssignIDs(s)
}

// Record returns random rows. Each column gets its own layout, share of nulls and number of distinct values.
func Record(random *rand.Rand, budget *batch.Budget, s *arrow.Schema, rows int) arrow.Record {
	columns := make([]arrow.Array, s.NumFields())
	for i, field := range s.Fields() {
		g := generator{random, budget, pick(random, 0, 0, 0.02, 0.5, 1), pick[uint64](random, 1, 5, 300, math.MaxUint64)}
		if random.IntN(3) == 0 {
			columns[i] = g.dictionary(field.Type, rows)
		} else {
			columns[i] = g.sliced(field.Type, rows)
		}
	}
	return batch.NewRecord(s, columns, rows)
}

// Rows returns each row as a JSON object, by which equal values compare equal whatever their layout.
func Rows(record arrow.Record) []string {
	object := valuetext.Object(schema.OriginalNames(record.Schema().Fields()), record.Columns())
	rows := make([]string, record.NumRows())
	for i := range rows {
		rows[i] = string(object(nil, i))
	}
	return rows
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type generator struct {
	*rand.Rand
	budget   *batch.Budget
	nulls    float64
	distinct uint64
}

func (g generator) dictionary(t arrow.DataType, rows int) arrow.Array {
	entries := g
	entries.nulls = pick(g.Rand, 0, 0, 0, 0.2)
	values := entries.sliced(t, 1+g.IntN(100))
	defer values.Release()
	builder := array.NewBuilder(g.budget, pick(g.Rand, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Uint16))
	defer builder.Release()
	for range rows + 3 {
		_ = builder.AppendValueFromString(fmt.Sprint(g.IntN(values.Len()))) // a small number always parses
	}
	all := builder.NewArray()
	defer all.Release()
	indices := g.hide(all, 3)
	defer indices.Release()
	return array.NewDictionaryArray(&arrow.DictionaryType{IndexType: indices.DataType(), ValueType: t}, indices, values)
}

func (g generator) sliced(t arrow.DataType, rows int) arrow.Array {
	skipped := pick(g.Rand, 0, 0, 3, 8)
	builder := array.NewBuilder(g.budget, t)
	defer builder.Release()
	for range skipped + rows {
		g.append(builder, false)
	}
	all := builder.NewArray()
	defer all.Release()
	return g.hide(all, skipped)
}

// hide drops the first rows of an array, and makes some of the others null without clearing them.
func (g generator) hide(all arrow.Array, skipped int) arrow.Array {
	valid := memory.NewBufferBytes(make([]byte, (all.Len()+7)/8))
	for i := range all.Len() {
		bitutil.SetBitTo(valid.Bytes(), i, g.Float64() >= g.nulls)
	}
	buffers, nulls := append([]*memory.Buffer{valid}, all.Data().Buffers()[1:]...), array.UnknownNullCount
	if g.nulls == 0 {
		buffers[0], nulls = nil, 0
	}
	data := array.NewData(all.DataType(), all.Len()-skipped, buffers, all.Data().Children(), nulls, skipped)
	defer data.Release()
	return array.MakeFromData(data)
}

func (g generator) append(builder array.Builder, nullable bool) {
	if nullable && g.Float64() < min(g.nulls, 0.3) {
		builder.AppendNull()
		return
	}
	n := g.Uint64N(g.distinct)
	mixed := int64(n * 0x9e3779b97f4a7c15)
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(n%2 == 0)
	case *array.Int32Builder:
		b.Append(int32(mixed))
	case *array.Int64Builder:
		b.Append(mixed)
	case *array.Date32Builder:
		b.Append(arrow.Date32(mixed % 100_000))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(mixed % 4e15))
	case *array.Float32Builder:
		b.Append(float32(mixed%1000) / 8)
	case *array.Float64Builder:
		b.Append(float64(mixed) / 1e7)
	case *array.Decimal128Builder:
		_, number := decimal128.New(mixed>>1, n).Div(decimal128.GetMaxValue(b.Type().(*arrow.Decimal128Type).Precision))
		b.Append(number)
	case *array.StringBuilder:
		b.Append(text(n))
	case *array.BinaryBuilder:
		b.Append([]byte(strings.Repeat("\xff", int(n%3)) + text(n) + strings.Repeat("\x00", int(n%2))))
	case *array.MapBuilder:
		b.Append(true)
		for key := range g.IntN(3) {
			b.KeyBuilder().(*array.StringBuilder).Append(fmt.Sprint(text(n), key))
			g.append(b.ItemBuilder(), true)
		}
	case *array.ListBuilder:
		b.Append(true)
		for range int(n%2) + g.IntN(3) {
			g.append(b.ValueBuilder(), true)
		}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			g.append(b.FieldBuilder(i), true)
		}
	}
}

func text(n uint64) string {
	word := fmt.Sprint(n % 1e9)
	return [...]string{"", word, "é" + word, "a long shared prefix " + word, strings.Repeat(word, 9)}[(n+1)%5]
}
