package avro

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/twmb/avro"

	"ingest/internal/schema"
)

// decodeFunc appends one value to the builder that it is bound to.
type decodeFunc func(*datum)

// node is an Avro type as Arrow holds it.
type node struct {
	arrow.DataType
	bind func(array.Builder) decodeFunc
}

// compile returns the columns of a file: the fields of its record type, or else one called value.
func compile(text string) (*arrow.Schema, []node, error) {
	parsed, err := avro.Parse(text)
	if err != nil {
		return nil, nil, fmt.Errorf("its Avro schema is not valid: %w", err)
	}
	return compileParsed(parsed)
}

func compileParsed(parsed *avro.Schema) (*arrow.Schema, []node, error) {
	root := parsed.Root().ExpandReferences()
	members := root.Fields
	if root.Type != "record" {
		members = []avro.SchemaField{{Name: "value", Type: *root}}
	}
	fields, nodes, err := compileFields(members, "", 0)
	return arrow.NewSchema(fields, nil), nodes, err
}

func compileFields(members []avro.SchemaField, prefix string, depth int) (fields []arrow.Field, nodes []node, err error) {
	for _, member := range members {
		n, err := compileType(&member.Type, prefix+member.Name, depth)
		if err != nil {
			return nil, nil, err
		}
		fields, nodes = append(fields, schema.NewField(member.Name, n.DataType)), append(nodes, n)
	}
	return fields, nodes, nil
}

func compileType(t *avro.SchemaNode, path string, depth int) (node, error) {
	if depth > schema.MaxDepth {
		return node{}, fmt.Errorf("column %q is nested more than %d levels deep", path, schema.MaxDepth)
	}
	switch t.Type {
	case "union":
		return compileUnion(t.Branches, path, depth)
	case "record", "error":
		fields, nodes, err := compileFields(t.Fields, path+".", depth+1)
		return structOf(fields, nodes, func(_ *array.StructBuilder, members []decodeFunc, in *datum) {
			for _, member := range members {
				member(in)
			}
		}), err
	case "array":
		element, err := compileType(t.Items, path, depth+1)
		if err != nil {
			return node{}, err
		}
		return listOf(element), nil
	case "map":
		value, err := compileType(t.Values, path, depth+1)
		if err != nil {
			return node{}, err
		}
		return mapOf(value), nil
	}
	if n, ok := compileLeaf(t); ok {
		return n, nil
	}
	return node{}, fmt.Errorf("column %q has the type %s, which contains itself or is too large; a Hudi table cannot hold it", path, t.Type)
}

func structOf(fields []arrow.Field, nodes []node, decode func(*array.StructBuilder, []decodeFunc, *datum)) node {
	return node{arrow.StructOf(fields...), func(b array.Builder) decodeFunc {
		builder, members := b.(*array.StructBuilder), make([]decodeFunc, len(nodes))
		for i, n := range nodes {
			members[i] = n.bind(builder.FieldBuilder(i))
		}
		return func(in *datum) {
			builder.Append(true)
			decode(builder, members, in)
		}
	}}
}

func listOf(element node) node {
	return node{schema.ListOf(schema.NewField("", element.DataType)), func(b array.Builder) decodeFunc {
		builder := b.(*array.ListBuilder)
		decode := element.bind(builder.ValueBuilder())
		return func(in *datum) {
			builder.Append(true)
			in.each(decode)
		}
	}}
}

func mapOf(value node) node {
	return node{arrow.MapOf(arrow.BinaryTypes.String, value.DataType), func(b array.Builder) decodeFunc {
		builder := b.(*array.MapBuilder)
		keys, decode := builder.KeyBuilder().(*array.StringBuilder), value.bind(builder.ItemBuilder())
		entry := func(in *datum) {
			keys.BinaryBuilder.Append(in.bytes())
			decode(in)
		}
		return func(in *datum) {
			builder.Append(true)
			in.each(entry)
		}
	}}
}

// compileUnion makes a nullable type of one branch, and of several a struct with a field named after each.
func compileUnion(branches []avro.SchemaNode, path string, depth int) (node, error) {
	if len(branches) == 0 {
		return node{}, fmt.Errorf("column %q is a union of no types", path)
	}
	null := slices.IndexFunc(branches, func(branch avro.SchemaNode) bool { return branch.Type == "null" })
	var members []avro.SchemaField
	for i, branch := range branches {
		if i != null || len(branches) == 1 {
			members = append(members, avro.SchemaField{Name: cmp.Or(branch.Name, branch.Type), Type: branch})
		}
	}
	var value node
	var err error
	if len(members) == 1 {
		value, err = compileType(&members[0].Type, path, depth)
	} else {
		value, err = compileChoice(members, null, path, depth)
	}
	return node{value.DataType, func(builder array.Builder) decodeFunc {
		decode := value.bind(builder)
		return func(in *datum) {
			if in.branch = in.index(len(branches)); in.branch == null || in.err != nil {
				builder.AppendNull()
			} else {
				decode(in)
			}
		}
	}}, err
}

func compileChoice(members []avro.SchemaField, null int, path string, depth int) (node, error) {
	fields, nodes, err := compileFields(members, path+".", depth+1)
	return structOf(fields, nodes, func(builder *array.StructBuilder, decoders []decodeFunc, in *datum) {
		chosen := in.branch
		if 0 <= null && null < chosen {
			chosen--
		}
		for i, decode := range decoders {
			if i == chosen {
				decode(in)
			} else {
				builder.FieldBuilder(i).AppendNull()
			}
		}
	}), err
}
