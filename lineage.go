package ingest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"ingest/pipeline"
)

// route is the set of ways in which a source's rows reach a step.
type route uint8

const (
	// rowByRow: what becomes of each row depends on no other row of the source.
	rowByRow route = 1 << iota
	// asWhole: through a step that combines rows, such as a sort or a join.
	asWhole
	// asSide: as reference data of a lookup.
	asSide
)

// lineage answers what lies upstream of a step. It tolerates graphs that the engine will refuse.
type lineage map[string]pipeline.Step

func newLineage(graph pipeline.Graph) lineage {
	steps := lineage{}
	for _, step := range graph.Steps {
		steps[step.Name] = step
	}
	return steps
}

// upstream returns every step that feeds the named one, with the routes of its output.
func (l lineage) upstream(name string) map[string]route {
	routes := map[string]route{}
	var climb func(step pipeline.Step, below route)
	climb = func(step pipeline.Step, below route) {
		for i, input := range step.Inputs {
			way := below
			switch traits := step.Operator.Traits(); {
			case traits.Order == pipeline.SidesFirst && i > 0:
				way = asSide
			case way == rowByRow && !traits.RowByRow:
				way = asWhole
			}
			if from, ok := l[input.From]; ok && routes[input.From]&way == 0 {
				routes[input.From] |= way
				climb(from, way)
			}
		}
	}
	climb(l[name], rowByRow)
	return routes
}

// fingerprint identifies what happens to the rows of a source on their way to a step: 0 if nothing.
// Tables store it, so it leaves out the names of steps, and settings at their zero value.
func (l lineage) fingerprint(source, sink string) uint64 {
	var steps []string
	for name := range l.upstream(sink) {
		if l.upstream(name)[source]&^asSide != 0 {
			var text strings.Builder
			describe(&text, reflect.ValueOf(l[name].Operator), 0)
			steps = append(steps, reflect.Indirect(reflect.ValueOf(l[name].Operator)).Type().Name()+text.String())
		}
	}
	if steps == nil {
		return 0
	}
	slices.Sort(steps)
	return xxh3.HashString(strings.Join(steps, "\n"))
}

// describedDepth ends the description of an operator that points to itself.
const describedDepth = 8

// describe writes the plain, exported settings in v.
func describe(text *strings.Builder, v reflect.Value, depth int) {
	if depth > describedDepth {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		describe(text, v.Elem(), depth+1)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !value.IsZero() && field.Type != stepNameType {
				fmt.Fprintf(text, "(%s ", field.Name)
				describe(text, value, depth+1)
				text.WriteString(")")
			}
		}
	case reflect.Slice, reflect.Array:
		for _, element := range v.Seq2() {
			describe(text, element, depth+1)
			text.WriteString(",")
		}
	case reflect.Map:
		var entries []string
		for key, value := range v.Seq2() {
			var entry strings.Builder
			describe(&entry, key, depth+1)
			describe(&entry, value, depth+1)
			entries = append(entries, entry.String())
		}
		slices.Sort(entries)
		text.WriteString(strings.Join(entries, ","))
	case reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Invalid:
	default:
		fmt.Fprintf(text, "%q", fmt.Sprint(v))
	}
}
