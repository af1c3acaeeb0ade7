package spec

import (
	"fmt"
	"reflect"
	"strings"
)

// Reference returns the Markdown that documents the kinds: a section and a table for each.
func Reference(kinds []Kind) string {
	var sections []string
	for _, kind := range kinds {
		sections = append(sections, section(kind.Name, kind.Doc, kind.Example, kind.New()))
	}
	return strings.Join(sections, "\n")
}

// ActionReference is Reference for the actions of a workflow.
func ActionReference(kinds []ActionKind) string {
	var sections []string
	for _, kind := range kinds {
		sections = append(sections, section(kind.Name, kind.Doc, "", kind.New()))
	}
	return strings.Join(sections, "\n")
}

func section(name, doc, example string, settings any) string {
	text := fmt.Sprintf("## %s\n\n%s\n", name, doc)
	if table := Table(settings); table != "" {
		text += "\n" + table
	}
	if example != "" {
		text += "\n```yaml\n" + strings.TrimSpace(example) + "\n```\n"
	}
	return text
}

// Table returns a Markdown table of the settings in the struct that settings points to.
func Table(settings any) string {
	rows := tableRows("", reflect.TypeOf(settings).Elem())
	if rows == "" {
		return ""
	}
	return "| Field | Type | Default | Meaning |\n|---|---|---|---|\n" + rows
}

func tableRows(prefix string, t reflect.Type) string {
	var rows strings.Builder
	for _, s := range settingsOf(t) {
		kind, fallback := typeName(s.Type), ""
		if choices := s.choices(); len(choices) > 0 {
			kind = "`" + strings.Join(choices, "`, `") + "`"
		}
		if s.required() {
			fallback = "required"
		} else if value := s.Tag.Get("default"); value != "" {
			fallback = "`" + value + "`"
		}
		fmt.Fprintf(&rows, "| `%s%s` | %s | %s | %s |\n", prefix, s.name, kind, fallback, strings.ReplaceAll(s.Tag.Get("doc"), "|", `\|`))
		inner := s.Type
		for inner != pairsType && !isScalar(inner) && (inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice) {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct && !isScalar(inner) {
			rows.WriteString(tableRows(prefix+s.name+".", inner))
		}
	}
	return rows.String()
}

func typeName(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == fromType:
		return "a name"
	case t == durationType:
		return "a time such as 30s"
	case t == reflect.TypeFor[Bytes]():
		return "a size such as 64MB"
	case t.Kind() == reflect.Pointer:
		return typeName(t.Elem())
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(unmarshalerType):
		return "text"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case zero.CanInt():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Slice && t != pairsType:
		return "a list"
	}
	return "a mapping"
}
