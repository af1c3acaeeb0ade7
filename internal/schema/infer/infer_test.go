package infer

import (
	"testing"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
)

func parse(t *testing.T, text string) *arrow.Schema {
	s, err := schema.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// file takes names and values in turn.
func file(pairs ...string) *Columns {
	var c Columns
	for i := 0; i < len(pairs); i += 2 {
		shape, _ := c.Named(pairs[i])
		shape.AddCell(pairs[i+1], &Locale{DecimalMark: '.'})
	}
	return &c
}

func expect(t *testing.T, got *arrow.Schema, want string) {
	t.Helper()
	if text := schema.Format(got); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestFilesWidenEachOther(t *testing.T) {
	inf := New(parse(t, "id int, unused date"))
	inf.AddColumns(file("id", "1", "n", "1", "day", "13/01/2024", "later", ""))
	inf.AddColumns(file("N", "1.5", "day", "01/13/2024", "later", "true", "new", "x"))
	expect(t, inf.Schema(), "id int, n double, day date, later boolean, new string")
	inf.AddColumns(file("day", "01/02/2024"))
	expect(t, inf.Schema(), "id int, n double, day string, later boolean, new string")
}

func TestTypedInputsWidenEachOther(t *testing.T) {
	inf := New(nil)
	for _, input := range []string{"a int, b float, c date, d int, e decimal(5,2), f int", "a bigint, b double, c timestamp, d string, e bigint"} {
		if err := inf.AddSchema(parse(t, input)); err != nil {
			t.Fatal(err)
		}
	}
	inf.AddColumns(file("a", "", "f", "007"))
	expect(t, inf.Schema(), "a bigint, b double, c timestamp, d string, e decimal(21,2), f string")
}

func TestEvolveWidensOnlyWhatTheValuesNeed(t *testing.T) {
	inf := New(nil)
	seen := file("small", "1", "large", "3000000000", "price", "123456.125", "text", "5", "clash", "x", "new", "1")
	nested, _ := seen.Named("o")
	nested.AddObject()
	field, _ := nested.Field("y")
	field.AddText()
	inf.AddColumns(seen)
	expect(t, inf.Evolve(parse(t, "small int, large int, price decimal(5,2), text string, clash int, o struct<x int>")),
		"small int, large bigint, price decimal(9,3), text string, clash int, o struct<x int, y string>, new bigint")
}

func TestATimestampRemembersThatItHadNoZone(t *testing.T) {
	inf := New(nil)
	inf.AddColumns(file("wall", "2024-01-31 08:30", "instant", "2024-01-31 08:30Z"))
	if s := inf.Schema(); !schema.HadNoZone(s.Field(0)) || schema.HadNoZone(s.Field(1)) {
		t.Errorf("got %s", s)
	}
}
