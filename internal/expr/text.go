package expr

import (
	"encoding/hex"
	"hash"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/schema"
)

// maxPadding is the most characters that lpad and rpad make.
const maxPadding = 1 << 16

// row gives a function of text its operands for one row.
type row struct {
	*call
	index    int
	texts    []texts
	integers [][]int64
}

func (r *row) text(i int) string { return r.texts[i].at(r.index) }

func (r *row) integer(i int) int64 { return r.integers[i][r.index&r.args[i].mask] }

func (c *call) cursor() *row {
	r := &row{call: c, texts: make([]texts, len(c.args)), integers: make([][]int64, len(c.args))}
	for i, arg := range c.args {
		if isInteger(arg.DataType()) {
			r.integers[i], _ = operand[int64](c, i)
		} else {
			r.texts[i] = textsOf(arg)
		}
	}
	return r
}

// signature converts operands by a letter each: t for text, i for an integer.
func (b *binder) signature(letters string, args []*node) []*node {
	converted := make([]*node, len(args))
	for i, arg := range args {
		if letters[i] == 't' {
			converted[i] = b.wantText(arg)
		} else {
			converted[i] = b.wantInteger(arg)
		}
	}
	return converted
}

func textKernel(write func(dst []byte, r *row) []byte) kernel {
	return func(c *call) arrow.Array {
		r := c.cursor()
		return c.buildTexts(func(dst []byte, index int) []byte {
			r.index = index
			return write(dst, r)
		})
	}
}

// textFunction binds a function that appends text.
func textFunction(letters string, write func(dst []byte, r *row) []byte) func(*binder, []*node) *node {
	return func(b *binder, args []*node) *node {
		return b.apply(stringType, textKernel(write), b.signature(letters, args)...)
	}
}

func mapText(f func(string) string) func(*binder, []*node) *node {
	return textFunction("t", func(dst []byte, r *row) []byte { return append(dst, f(r.text(0))...) })
}

func testKernel(test func(r *row) bool) kernel {
	return func(c *call) arrow.Array {
		r, out := c.cursor(), c.truths()
		for r.index = range out {
			out[r.index] = test(r)
		}
		return c.booleans(out)
	}
}

func textTest(test func(text, part string) bool) func(*binder, []*node) *node {
	return func(b *binder, args []*node) *node {
		return b.apply(boolType, testKernel(func(r *row) bool { return test(r.text(0), r.text(1)) }), b.signature("tt", args)...)
	}
}

func countKernel(count func(r *row) int) kernel {
	return func(c *call) arrow.Array {
		r := c.cursor()
		out, buffer := output[int64](c)
		for r.index = range out {
			out[r.index] = int64(count(r))
		}
		return c.finish(buffer)
	}
}

func (b *binder) position(args []*node) *node {
	return b.apply(int64Type, countKernel(func(r *row) int {
		if before, _, found := strings.Cut(r.text(0), r.text(1)); found {
			return utf8.RuneCountInString(before) + 1
		}
		return 0
	}), b.signature("tt", args)...)
}

func trimming(trim func(text, cutset string) string) func(*binder, []*node) *node {
	return textFunction("tt", func(dst []byte, r *row) []byte {
		if len(r.args) == 1 {
			return append(dst, trim(r.text(0), " ")...)
		}
		return append(dst, trim(r.text(0), r.text(1))...)
	})
}

// runeOffset returns where the character after the first n starts, or the end.
func runeOffset(text string, n int64) int {
	for at := range text {
		if n--; n < 0 {
			return at
		}
	}
	return len(text)
}

func runeCount(text string) int64 { return int64(utf8.RuneCountInString(text)) }

// clamp keeps a position far outside any text, and far from overflow.
func clamp(position int64) int64 { return min(max(position, -1<<40), 1<<40) }

func substring(dst []byte, r *row) []byte {
	text, from := r.text(0), clamp(r.integer(1))-1
	if from < -1 {
		from += runeCount(text) + 1
	}
	to := int64(len(text))
	if len(r.args) > 2 {
		other := from + clamp(r.integer(2))
		from, to = min(from, other), max(from, other)
	}
	text = text[:runeOffset(text, to)]
	return append(dst, text[runeOffset(text, from):]...)
}

func left(dst []byte, r *row) []byte {
	text, n := r.text(0), clamp(r.integer(1))
	if n < 0 {
		n += runeCount(text)
	}
	return append(dst, text[:runeOffset(text, n)]...)
}

func right(dst []byte, r *row) []byte {
	text, skipped := r.text(0), -clamp(r.integer(1))
	if skipped <= 0 {
		skipped += runeCount(text)
	}
	return append(dst, text[runeOffset(text, skipped):]...)
}

func replace(dst []byte, r *row) []byte {
	text, old, replacement := r.text(0), r.text(1), r.text(2)
	if old == "" {
		return append(dst, text...)
	}
	for len(dst) <= maxValueBytes {
		before, after, found := strings.Cut(text, old)
		if dst = append(dst, before...); !found {
			break
		}
		dst, text = append(dst, replacement...), after
	}
	return dst
}

func reverse(dst []byte, r *row) []byte {
	for text := r.text(0); text != ""; {
		_, size := utf8.DecodeLastRuneInString(text)
		dst, text = append(dst, text[len(text)-size:]...), text[:len(text)-size]
	}
	return dst
}

func splitPart(dst []byte, r *row) []byte {
	parts, n := strings.Split(r.text(0), r.text(1)), r.integer(2)
	if n < 0 {
		n += int64(len(parts)) + 1
	}
	if n < 1 || n > int64(len(parts)) {
		return dst
	}
	return append(dst, parts[n-1]...)
}

func padding(onLeft bool) func(*binder, []*node) *node {
	return textFunction("tit", func(dst []byte, r *row) []byte {
		text, width, fill := r.text(0), max(r.integer(1), 0), " "
		if len(r.args) > 2 {
			fill = r.text(2)
		}
		missing := width - runeCount(text)
		switch {
		case missing <= 0:
			return append(dst, text[:runeOffset(text, width)]...)
		case width > maxPadding || fill == "":
			r.fail(r.index, "padding needs a fill that is not empty, and a width of at most 65536")
			return dst
		}
		fill = strings.Repeat(fill, int(missing/runeCount(fill))+1)
		if fill = fill[:runeOffset(fill, missing)]; onLeft {
			return append(append(dst, fill...), text...)
		}
		return append(append(dst, text...), fill...)
	})
}

func digest(start func() hash.Hash) func(*binder, []*node) *node {
	return textFunction("t", func(dst []byte, r *row) []byte {
		sum := start()
		sum.Write([]byte(r.text(0)))
		return hex.AppendEncode(dst, sum.Sum(nil))
	})
}

func (b *binder) allAsText(args []*node) []*node {
	converted := make([]*node, len(args))
	for i, arg := range args {
		converted[i] = b.convert(arg, stringType, exactly)
	}
	return converted
}

// join binds ||.
func (b *binder) join(args []*node) *node {
	return b.apply(stringType, textKernel(func(dst []byte, r *row) []byte {
		return append(append(dst, r.text(0)...), r.text(1)...)
	}), b.allAsText(args)...)
}

// concatWith joins the operands that are not null, with the first between them.
func (b *binder) concatWith(args []*node) *node {
	args = b.allAsText(args)
	write := textKernel(func(dst []byte, r *row) []byte {
		separator := ""
		for i := 1; i < len(r.args) && len(dst) <= maxValueBytes; i++ {
			if !r.args[i].isNull(r.index) {
				dst, separator = append(append(dst, separator...), r.text(i)...), r.text(0)
			}
		}
		return dst
	})
	return b.applyLenient(stringType, func(c *call) arrow.Array {
		for i, arg := range args {
			v := c.hold(arg)
			for row := range c.rows {
				if cause := v.failure(row); cause != nil {
					c.failWith(row, cause)
				} else if i == 0 && v.isNull(row) {
					c.setNull(row)
				}
			}
		}
		return write(c)
	}, args...)
}

func (b *binder) concat(args []*node) *node {
	return b.concatWith(append([]*node{b.constant(stringType, "")}, args...))
}

func (b *binder) split(args []*node) *node {
	kind := schema.ListOf(schema.NewField("", stringType))
	return b.apply(kind, func(c *call) arrow.Array {
		lists := array.NewBuilder(c.budget, kind).(*array.ListBuilder)
		defer lists.Release()
		parts, r := lists.ValueBuilder().(*array.StringBuilder), c.cursor()
		for r.index = range c.rows {
			if lists.Append(!c.isNull(r.index)); !c.isNull(r.index) {
				parts.AppendValues(strings.Split(r.text(0), r.text(1)), nil)
			}
		}
		return lists.NewArray()
	}, b.signature("tt", args)...)
}
