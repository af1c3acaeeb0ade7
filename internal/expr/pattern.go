package expr

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
)

// likePattern is a LIKE pattern, cut at each %. In its pieces, anyRune stands for _.
type likePattern struct {
	pieces []string
	plain  bool // no piece has anyRune
}

// anyRune cannot occur in UTF-8.
const anyRune = 0xFF

var errLastEscape = errors.New("a LIKE pattern cannot end with its escape character")

func parseLike(pattern, escape string) (likePattern, error) {
	like := likePattern{plain: true}
	var piece []byte
	escaped := false
	for _, r := range pattern {
		switch {
		case escaped:
			piece, escaped = utf8.AppendRune(piece, r), false
		case escape != "" && string(r) == escape:
			escaped = true
		case r == '%':
			like.pieces, piece = append(like.pieces, string(piece)), piece[:0]
		case r == '_':
			piece, like.plain = append(piece, anyRune), false
		default:
			piece = utf8.AppendRune(piece, r)
		}
	}
	if like.pieces = append(like.pieces, string(piece)); escaped {
		return like, errLastEscape
	}
	return like, nil
}

// matches places each piece as early as it fits, which never needs undoing.
func (p *likePattern) matches(text string) bool {
	text, ok := p.cutPrefix(text, p.pieces[0])
	last := len(p.pieces) - 1
	if !ok || last == 0 {
		return ok && text == ""
	}
	for _, piece := range p.pieces[1:last] {
		if text, ok = p.cutThrough(text, piece); !ok {
			return false
		}
	}
	if p.plain {
		return strings.HasSuffix(text, p.pieces[last])
	}
	_, ok = p.cutPrefix(text[runeOffset(text, runeCount(text)-runeCount(p.pieces[last])):], p.pieces[last])
	return ok
}

func (p *likePattern) cutPrefix(text, piece string) (string, bool) {
	if p.plain {
		return strings.CutPrefix(text, piece)
	}
	for i := range len(piece) {
		if text == "" || piece[i] != anyRune && piece[i] != text[0] {
			return "", false
		}
		size := 1
		if piece[i] == anyRune {
			_, size = utf8.DecodeRuneInString(text)
		}
		text = text[size:]
	}
	return text, true
}

// cutThrough returns what follows the first match of piece.
func (p *likePattern) cutThrough(text, piece string) (string, bool) {
	if p.plain || piece == "" {
		_, after, found := strings.Cut(text, piece)
		return after, found
	}
	for at := range text {
		if after, found := p.cutPrefix(text[at:], piece); found {
			return after, true
		}
	}
	return "", false
}

func (b *binder) like(anyCase bool, args []*node) *node {
	escape := ""
	if len(args) > 2 {
		if escape = b.wantConstantText(args[2], "ESCAPE"); runeCount(escape) > 1 {
			b.refuse("ESCAPE takes one character")
		}
	}
	args = b.signature("tt", args[:2])
	if anyCase {
		lower := mapText(strings.ToLower)
		args, escape = []*node{lower(b, args[:1]), lower(b, args[1:])}, strings.ToLower(escape)
	}
	text, constant := constantText(args[1])
	if !constant {
		return b.apply(boolType, testKernel(func(r *row) bool {
			pattern, err := parseLike(r.text(1), escape)
			if err != nil {
				r.fail(r.index, err.Error())
			}
			return pattern.matches(r.text(0))
		}), args...)
	}
	pattern, err := parseLike(text, escape)
	if err != nil {
		b.refuse("%v", err)
	}
	n := b.apply(boolType, func(c *call) arrow.Array {
		values, out := textsOf(c.args[0]), c.truths()
		for row := range out {
			out[row] = pattern.matches(values.at(row))
		}
		return c.booleans(out)
	}, args[0])
	if args[0].isColumn() {
		prefix, _, _ := strings.Cut(pattern.pieces[0], string([]byte{anyRune}))
		n.within = prefixWithin(prefix)
	}
	return n
}

func (b *binder) regexp(pattern *node) *regexp.Regexp {
	compiled, err := regexp.Compile(b.wantConstantText(pattern, "a regular expression"))
	if err != nil {
		b.refuse("%v", err)
	}
	return compiled
}

func (b *binder) regexpMatches(args []*node) *node {
	pattern := b.regexp(args[1])
	return b.apply(boolType, testKernel(func(r *row) bool { return pattern.MatchString(r.text(0)) }), b.wantText(args[0]))
}

func (b *binder) regexpExtract(args []*node) *node {
	pattern, group := b.regexp(args[1]), int64(0)
	if len(args) > 2 {
		var ok bool
		if group, ok = constantInteger(args[2]); !ok || group < 0 || group > int64(pattern.NumSubexp()) {
			b.refuse("the group must be a constant from 0 to %d", pattern.NumSubexp())
		}
	}
	return textFunction("t", func(dst []byte, r *row) []byte {
		if groups := pattern.FindStringSubmatch(r.text(0)); groups != nil {
			return append(dst, groups[group]...)
		}
		return dst
	})(b, args[:1])
}

var groupReference = regexp.MustCompile(`\\[0-9\\]|\$`)

func (b *binder) regexpReplace(args []*node) *node {
	pattern, most := b.regexp(args[1]), 1
	if len(args) > 3 {
		if most = -1; b.wantConstantText(args[3], "the option") != "g" {
			b.refuse("the only option is 'g', to replace every match; start the pattern with (?i) to ignore case")
		}
	}
	template := groupReference.ReplaceAllStringFunc(b.wantConstantText(args[2], "the replacement"), func(found string) string {
		switch found {
		case "$":
			return "$$"
		case `\\`:
			return `\`
		}
		if int(found[1]-'0') > pattern.NumSubexp() {
			b.refuse("the pattern has no group %s", found)
		}
		return "${" + found[1:] + "}"
	})
	return textFunction("t", func(dst []byte, r *row) []byte {
		text, done := r.text(0), 0
		for _, match := range pattern.FindAllStringSubmatchIndex(text, most) {
			if len(dst) > maxValueBytes {
				break
			}
			dst, done = pattern.ExpandString(append(dst, text[done:match[0]]...), template, text, match), match[1]
		}
		return append(dst, text[done:]...)
	})(b, args[:1])
}
