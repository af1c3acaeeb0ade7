package spec

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a file. Aliases count as what they stand for.
const (
	maxFileBytes = 256 << 10
	maxDepth     = 32
	maxEntries   = 5000
	maxValues    = 100_000
)

// Error is a fault at a place in a file.
type Error struct {
	File         string
	Line, Column int
	Err          error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d:%d: %v", e.File, e.Line, e.Column, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// File is a parsed YAML file whose top is a mapping.
type File struct {
	name, text string
	root       *node
}

// Text is what the file holds, in UTF-8.
func (f *File) Text() string { return f.text }

type shape int

const (
	empty shape = iota
	scalar
	list
	mapping
)

// node is a YAML value. Scalars are kept as they were written: only a setting's type says what 007 is.
type node struct {
	shape        shape
	text         string
	keys         []*node // of a mapping
	items        []*node // of a list, or the values of a mapping
	size         int     // the values in it, itself included
	file         string
	line, column int
}

func (n *node) wrap(err error) error { return &Error{n.file, n.line, n.column, err} }

func (n *node) errorf(format string, args ...any) error { return n.wrap(fmt.Errorf(format, args...)) }

// get returns the key and value of a mapping's entry, or nils.
func (n *node) get(name string) (key, value *node) {
	for i, key := range n.keys {
		if key.text == name {
			return key, n.items[i]
		}
	}
	return nil, nil
}

// ReadFile reads and parses a file.
func ReadFile(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, string(text))
}

// Parse parses YAML. Errors call it by the given name.
func Parse(name, text string) (*File, error) {
	start := &node{file: name, line: 1, column: 1}
	if len(text) > maxFileBytes {
		return nil, start.errorf("the file is larger than %d KiB; is it the right one?", maxFileBytes>>10)
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	b := builder{file: name, anchors: map[string]*node{}}
	tokens := lexer.Tokenize(text)
	if err := b.checkLimits(tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, b.syntaxError(err, text)
	}
	var root *node
	for _, document := range parsed.Docs {
		if _, isDirective := document.Body.(*ast.DirectiveNode); document.Body == nil || isDirective {
			continue
		}
		if root != nil {
			return nil, b.at(document.Body.GetToken()).errorf("a file holds one document; move this one to a file of its own")
		}
		if root, err = b.build(document.Body); err != nil {
			return nil, err
		}
	}
	if root == nil || root.shape != mapping {
		return nil, start.errorf(`expected lines of "name: value"`)
	}
	return &File{name, text, root}, nil
}

type builder struct {
	file    string
	anchors map[string]*node
}

func (b builder) at(t *token.Token) *node {
	n := &node{file: b.file, line: 1, column: 1, size: 1}
	if t != nil && t.Position != nil {
		n.line, n.column = t.Position.Line, t.Position.Column
	}
	return n
}

// checkLimits comes before the parser, whose time grows with the square of a value's depth and of
// an indented mapping's length.
func (b builder) checkLimits(tokens token.Tokens) error {
	brackets := 0
	var open blocks
	for _, t := range tokens {
		entries := 0
		switch kind := t.Type; {
		case kind == token.SequenceStartType || kind == token.MappingStartType:
			brackets++
		case kind == token.SequenceEndType || kind == token.MappingEndType:
			brackets = max(0, brackets-1)
		case brackets > 0:
		case kind == token.MappingValueType && t.Prev != nil:
			entries = open.addEntry(t.Prev.Position.Column)
		case kind == token.SequenceEntryType || kind == token.MappingKeyType:
			open.addEntry(t.Position.Column)
		}
		if brackets+len(open) > maxDepth {
			return b.at(t).errorf("values are nested more than %d deep", maxDepth)
		}
		if entries > maxEntries {
			return b.at(t).errorf("a mapping has more than %d entries", maxEntries)
		}
	}
	return nil
}

// blocks holds the indented mappings and lists around a place in a file, outermost first.
type blocks []block

type block struct{ column, entries int }

// addEntry moves to an entry that starts at a column, and returns how many its block now has.
func (b *blocks) addEntry(column int) int {
	open := slices.DeleteFunc(*b, func(inner block) bool { return inner.column > column })
	if len(open) == 0 || open[len(open)-1].column < column {
		open = append(open, block{column: column})
	}
	*b = open
	open[len(open)-1].entries++
	return open[len(open)-1].entries
}

// syntaxError leaves out the parser's excerpt of the file, which may hold a password.
func (b builder) syntaxError(err error, text string) error {
	var syntax yaml.Error
	if !errors.As(err, &syntax) {
		return b.at(nil).wrap(err)
	}
	at, hint := b.at(syntax.GetToken()), ""
	if lines := strings.Split(text, "\n"); at.line >= 1 && at.line <= len(lines) {
		switch line := lines[at.line-1]; {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			hint = "; indent with spaces, not tabs"
		case strings.Contains(line, "${"):
			hint = `; inside { } or [ ], put a value with a variable in quotes, as in "${NAME}"`
		case strings.ContainsAny(line, `*'"`):
			hint = "; a value that starts with * or with a quoted part needs quotes around all of it"
		}
	}
	return at.errorf("not valid YAML: %s%s", syntax.GetMessage(), hint)
}

func (b builder) build(source ast.Node) (*node, error) {
	n := b.at(source.GetToken())
	var err error
	switch source := source.(type) {
	case *ast.AnchorNode:
		n, err = b.build(source.Value)
		b.anchors[source.Name.GetToken().Value] = n
		return n, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		if b.anchors[name] == nil {
			return nil, n.errorf("there is no anchor %q; a value that starts with * needs quotes", name)
		}
		return b.anchors[name], nil
	case *ast.TagNode:
		if source.Start.Value != "!!str" {
			return nil, n.errorf("a value that starts with ! needs quotes")
		}
		return b.build(source.Value)
	case *ast.MappingKeyNode:
		return b.build(source.Value)
	case *ast.LiteralNode:
		n.shape, n.text = scalar, source.Value.Value
	case *ast.StringNode:
		n.shape, n.text = scalar, source.Value
	case *ast.SequenceNode:
		n.shape = list
		err = b.addItems(n, source.Values)
	case *ast.MappingNode:
		n.shape = mapping
		err = b.addEntries(n, source.Values)
	default:
		if t := source.GetToken(); t.Type != token.ImplicitNullType {
			n.shape, n.text = scalar, t.Value
		}
	}
	for _, item := range n.items {
		n.size += item.size
	}
	if err == nil && n.size > maxValues {
		err = n.errorf("with its aliases written out, the file has more than %d values", maxValues)
	}
	return n, err
}

func (b builder) addItems(n *node, items []ast.Node) error {
	for _, source := range items {
		item, err := b.build(source)
		if err != nil {
			return err
		}
		n.items = append(n.items, item)
	}
	return nil
}

// addEntries fills a mapping. Its own entries win over those that << merges in.
func (b builder) addEntries(n *node, entries []*ast.MappingValueNode) error {
	var merged []*node
	present := map[string]bool{}
	add := func(key, value *node) {
		if !present[key.text] {
			present[key.text] = true
			n.keys, n.items = append(n.keys, key), append(n.items, value)
		}
	}
	for _, entry := range entries {
		key, err := b.build(entry.Key)
		if err != nil {
			return err
		}
		value, err := b.build(entry.Value)
		switch {
		case err != nil:
			return err
		case key.shape != scalar:
			return key.errorf("expected a name")
		case present[key.text]:
			return key.errorf("%q is given twice", key.text)
		case entry.Key.IsMergeKey() && value.shape == list:
			merged = append(merged, value.items...)
		case entry.Key.IsMergeKey():
			merged = append(merged, value)
		default:
			add(key, value)
		}
	}
	for _, other := range merged {
		if n.size += other.size; other.shape != mapping || n.size > maxValues {
			return other.errorf("<< takes mappings, of at most %d values in all", maxValues)
		}
		for i, key := range other.keys {
			add(key, other.items[i])
		}
	}
	return nil
}
