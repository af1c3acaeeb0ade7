package spec

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"ingest/internal/suggest"
	"ingest/pipeline"
)

// setting is a tagged field of a struct.
type setting struct {
	name string
	reflect.StructField
}

func (s setting) required() bool { return s.Tag.Get("required") == "true" }

func (s setting) textKind() textKind {
	switch {
	case s.Tag.Get("expr") == "true":
		return sqlText
	case slices.Contains([]string{"path", "table", "file", "dir"}, s.name):
		return pathText
	}
	return plainText
}

func (s setting) choices() []string {
	return strings.FieldsFunc(s.Tag.Get("enum"), func(r rune) bool { return r == ',' })
}

func settingsOf(t reflect.Type) []setting {
	var settings []setting
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			settings = append(settings, setting{name, field})
		}
	}
	return settings
}

func namesOf(settings []setting) []string {
	names := make([]string, len(settings))
	for i, s := range settings {
		names[i] = s.name
	}
	return names
}

// Decode fills the tagged struct that settings points to from the whole file.
func (f *File) Decode(settings any, scope Scope) error {
	return (&decoder{scope: scope}).settings(f.root, f.root, reflect.ValueOf(settings).Elem())
}

// Locate puts the line of the setting that a pipeline.SettingError blames before it.
func (f *File) Locate(err error) error {
	setting, _ := errors.AsType[pipeline.SettingError](err)
	key, _ := f.root.get(setting.Setting)
	return cmp.Or(key, f.root).wrap(err)
}

type decoder struct {
	scope Scope
	// links collects the From settings, in the order of their fields.
	links []link
	// skipped means that a setting was left out, as only a run will tell its value.
	skipped bool
}

// link is the name of another step or action, with its place.
type link struct {
	name string
	at   *node
}

// settings fills a struct from a mapping. A missing setting is blamed on owner.
func (d *decoder) settings(owner, n *node, target reflect.Value) error {
	settings := settingsOf(target.Type())
	names := namesOf(settings)
	if n.shape != mapping && n.shape != empty {
		return n.errorf("expected settings, as in {%s: ...}", append(names, "name")[0])
	}
	for i, key := range n.keys {
		if !slices.Contains(names, key.text) {
			return unknownField(key, n.items[i], names)
		}
	}
	for _, s := range settings {
		key, value := n.get(s.name)
		if key == nil {
			if s.required() {
				return owner.errorf("the field %q is missing. %s", s.name, s.Tag.Get("doc"))
			}
			continue
		}
		if err := d.value(key, value, target.FieldByIndex(s.Index), s); err != nil {
			return err
		}
	}
	return nil
}

const commaHint = "; inside { }, a value that holds a comma needs quotes"

func unknownField(key, value *node, names []string) error {
	hint := suggest.HintOrList(key.text, names)
	if value.shape == empty && suggest.Closest(key.text, names) == "" {
		hint = commaHint
	}
	return key.errorf("unknown field %q%s", key.text, hint)
}

var (
	unmarshalerType = reflect.TypeFor[encoding.TextUnmarshaler]()
	durationType    = reflect.TypeFor[time.Duration]()
	fromType        = reflect.TypeFor[From]()
	pairsType       = reflect.TypeFor[Pairs]()
	variablesType   = reflect.TypeFor[Variables]()
)

// isScalar reports whether a type is written as one piece of text.
func isScalar(t reflect.Type) bool {
	composite := []reflect.Kind{reflect.Struct, reflect.Slice, reflect.Map, reflect.Pointer}
	return reflect.PointerTo(t).Implements(unmarshalerType) || !slices.Contains(composite, t.Kind())
}

func (d *decoder) value(key, n *node, target reflect.Value, s setting) error {
	switch t := target.Type(); {
	case t.Kind() == reflect.Pointer:
		target.Set(reflect.New(t.Elem()))
		return d.value(key, n, target.Elem(), s)
	case t.Kind() == reflect.Struct && !isScalar(t):
		return d.settings(key, n, target)
	case n.shape == empty:
		return key.errorf("%q has no value", key.text)
	case isScalar(t):
		text, known, err := d.text(key, n, s)
		if !known {
			return err
		}
		return d.scalar(n, text, target, s)
	case t == pairsType || t == variablesType:
		return d.entries(key, n, target, s)
	}
	return d.list(key, n, target, s)
}

// text returns a scalar with its variables put in, or false if it cannot.
func (d *decoder) text(key, n *node, s setting) (string, bool, error) {
	switch n.shape {
	case empty:
		return "", false, key.errorf("%q has no value%s", key.text, commaHint)
	case list, mapping:
		return "", false, n.errorf("%q takes a single value; if this is text, put it in quotes", key.text)
	}
	text, err := d.scope.expand(n.text, s.textKind())
	return text, err == nil, d.unlessNotYet(n, err)
}

func (d *decoder) unlessNotYet(n *node, err error) error {
	if errors.Is(err, errNotYet) {
		d.skipped = true
	} else if err != nil {
		return n.wrap(err)
	}
	return nil
}

// list fills a slice. A lone value stands for a list of one.
func (d *decoder) list(key, n *node, target reflect.Value, s setting) error {
	items := n.items
	if n.shape != list {
		items = []*node{n}
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, len(items)))
	grow := func() reflect.Value {
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		return target.Index(target.Len() - 1)
	}
	for _, item := range items {
		if item.shape != scalar || !isScalar(target.Type().Elem()) {
			if err := d.value(key, item, grow(), s); err != nil {
				return err
			}
			continue
		}
		texts, err := d.scope.expandList(item.text, s.textKind())
		if err != nil {
			if err := d.unlessNotYet(item, err); err != nil {
				return err
			}
			continue
		}
		for _, text := range texts {
			if err := d.scalar(item, text, grow(), s); err != nil {
				return err
			}
		}
	}
	return nil
}

// entries fills Pairs or Variables.
func (d *decoder) entries(key, n *node, target reflect.Value, s setting) error {
	if n.shape != mapping {
		return n.errorf("%q takes a mapping, as in {name: value}", key.text)
	}
	pairs, variables := Pairs{}, Variables{}
	for i, entry := range n.keys {
		name, _, err := d.text(key, entry, setting{})
		if err != nil {
			return err
		}
		if target.Type() == pairsType {
			pairs = append(pairs, Pair{Name: name})
			pairs[i].Value, _, err = d.text(entry, n.items[i], s)
		} else {
			variables[name], err = d.variable(entry, n.items[i])
		}
		if err != nil {
			return err
		}
	}
	if target.Type() == pairsType {
		target.Set(reflect.ValueOf(pairs))
	} else {
		target.Set(reflect.ValueOf(variables))
	}
	return nil
}

// variable returns the values of one of Variables, or nil if they are not known yet.
func (d *decoder) variable(key, n *node) ([]string, error) {
	own := decoder{scope: d.scope}
	var values []string
	if err := own.value(key, n, reflect.ValueOf(&values).Elem(), setting{}); err != nil || own.skipped {
		return nil, err
	}
	return values, nil
}

func (d *decoder) scalar(n *node, text string, target reflect.Value, s setting) error {
	if choices := s.choices(); len(choices) > 0 && !slices.Contains(choices, text) {
		return n.errorf("%s cannot be %q%s", s.name, text, suggest.HintOrList(text, choices))
	}
	if target.Type() == fromType {
		d.links = append(d.links, link{text, n})
	}
	if err := parseInto(target, text); err != nil {
		return n.errorf("%s: %w", s.name, err)
	}
	return nil
}

func parseInto(target reflect.Value, text string) error {
	if unmarshaler, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return unmarshaler.UnmarshalText([]byte(text))
	}
	var value any
	var err error
	switch {
	case target.Kind() == reflect.String:
		value = text
	case target.Kind() == reflect.Bool:
		value, err = parseBool(text)
	case target.Type() == durationType:
		value, err = time.ParseDuration(text)
		if strings.HasPrefix(text, "-") {
			err = strconv.ErrRange
		}
	case target.CanInt():
		value, err = strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, target.Type().Bits())
	case target.CanFloat():
		value, err = strconv.ParseFloat(text, target.Type().Bits())
	default:
		return fmt.Errorf("a setting cannot be of type %s", target.Type())
	}
	if err != nil {
		return fmt.Errorf("expected %s, not %q", typeName(target.Type()), text)
	}
	target.Set(reflect.ValueOf(value).Convert(target.Type()))
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "yes":
		return true, nil
	case "off", "no":
		return false, nil
	}
	return strconv.ParseBool(text)
}
