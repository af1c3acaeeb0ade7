package infer

import (
	"math"
	"strings"
	"time"

	"ingest/internal/textvalue"
)

// maxStructFields is the number of distinct keys past which nested objects are a map.
const maxStructFields = 200

// traits is a set of things seen among a column's values.
type traits uint32

const (
	boolean traits = 1 << iota
	number
	moment
	text
	list
	object

	fraction  // a point or an exponent
	nonFinite // NaN or an infinity
	finite
	past32Bits
	past64Bits
	rounded // a double would change it
	maybeGrouped
	grouped
	bare // a number or boolean that is not a JSON string

	timeOfDay
	zoned
	zoneless
	skippedTime // the zone's clocks never showed it
	ambiguous
	notDayFirst
	notMonthFirst

	mapped // objects with too many keys for a struct

	families = boolean | number | moment | text | list | object
)

// Locale is how one input writes its values.
type Locale struct {
	DecimalMark byte
	DateOrder   textvalue.DateOrder
	Zone        *time.Location
	// Thorough keeps looking for a Notation in columns that are known to be text.
	Thorough bool
}

// Notation is what the values of a column show about how to read one another.
type Notation struct {
	// DateOrder is DayFirst or MonthFirst if the dates allow only that.
	DateOrder textvalue.DateOrder
	// Grouped means that 1,234 is a thousand and more, as 1,234.5 is there too.
	Grouped bool
}

// Shape sums up the values seen in a column, or at one place within a nested column.
// The zero value has seen none.
type Shape struct {
	seen         traits
	whole, scale int    // the most digits before and after the point
	element      *Shape // of a list or map
	fields       Columns
}

// TrimCell drops the spaces that may pad a cell that is not text.
func TrimCell(cell string) string {
	if cell != "" && cell[0] > ' ' && cell[len(cell)-1] > ' ' {
		return cell
	}
	return strings.Trim(cell, " \t")
}

// IsText reports whether only text can hold the values, whatever follows.
func (s *Shape) IsText() bool { return s.seen&text != 0 }

// IsEmpty reports whether there was no value but nulls.
func (s *Shape) IsEmpty() bool { return s.seen&families == 0 }

// AddText makes the column text.
func (s *Shape) AddText() { s.seen |= text }

// AddCell adds a cell of a delimited file, or a JSON number or boolean.
func (s *Shape) AddCell(cell string, locale *Locale) {
	if s.IsText() && !locale.Thorough {
		return
	}
	if cell = TrimCell(cell); cell == "" {
		return
	}
	s.seen |= bare
	if s.seen&moment != 0 && s.addMoment(cell, locale) {
		return
	}
	if n, grouping, ok := textvalue.ParseLocalNumber(cell, locale.DecimalMark); ok {
		s.addNumber(&n, grouping)
		return
	}
	s.addWord(cell, locale)
}

// AddString adds a JSON string. It counts as a number or boolean only beside real ones.
func (s *Shape) AddString(value string, locale *Locale) {
	if s.IsText() && !locale.Thorough {
		return
	}
	if n, ok := textvalue.ParseNumber(value); ok {
		s.addNumber(&n, textvalue.Ungrouped)
		return
	}
	s.addWord(value, locale)
}

func (s *Shape) addWord(value string, locale *Locale) {
	if _, ok := textvalue.TrueOrFalse(value); ok {
		s.seen |= boolean
	} else if _, ok := textvalue.NonFinite(value); ok {
		s.seen |= number | nonFinite
	} else if !s.addMoment(value, locale) {
		s.seen |= text
	}
}

func (s *Shape) addNumber(n *textvalue.Number, grouping textvalue.Grouping) {
	whole := n.WholeDigits()
	s.whole, s.scale = max(s.whole, whole), max(s.scale, n.Scale)
	s.mark(number|finite, true)
	s.mark(text, n.Code)
	s.mark(fraction, !n.Integer)
	s.mark(maybeGrouped, grouping == textvalue.MaybeGrouped)
	s.mark(grouped, grouping == textvalue.Grouped)
	s.mark(rounded, s.seen&rounded == 0 && !n.Survives(64))
	if whole > 9 {
		v, ok := n.Int(64)
		s.mark(past32Bits, !ok || v < math.MinInt32 || v > math.MaxInt32)
		s.mark(past64Bits, !ok)
	}
}

func (s *Shape) addMoment(value string, locale *Locale) bool {
	m, ok := textvalue.ParseMoment(value)
	if !ok {
		return false
	}
	orders := m.Orders()
	if locale.DateOrder != textvalue.UnknownOrder {
		orders &= locale.DateOrder
	}
	s.mark(moment, true)
	s.mark(text, m.SubMicro || orders == textvalue.UnknownOrder)
	s.mark(timeOfDay, m.HasTime)
	s.mark(zoned, m.HasZone)
	s.mark(zoneless, !m.HasZone)
	s.mark(ambiguous, m.Ambiguous() && locale.DateOrder == textvalue.UnknownOrder)
	s.mark(notDayFirst, m.Ordered && orders&textvalue.DayFirst == 0)
	s.mark(notMonthFirst, m.Ordered && orders&textvalue.MonthFirst == 0)
	if locale.Zone == nil || m.HasZone {
		return true
	}
	for _, order := range [...]textvalue.DateOrder{textvalue.DayFirst, textvalue.MonthFirst} {
		if orders&order != 0 {
			_, exists := m.Micros(order, locale.Zone)
			s.mark(skippedTime, !exists)
		}
	}
	return true
}

func (s *Shape) mark(t traits, when bool) {
	if when {
		s.seen |= t
	}
}

// AddList adds a list, and returns the shape to which its elements are added.
func (s *Shape) AddList() *Shape {
	s.seen |= list
	return s.elements()
}

// AddObject adds an object, whose values are then added to Field.
func (s *Shape) AddObject() { s.seen |= object }

// Field returns the shape of the values under a key, and whether the key is new.
func (s *Shape) Field(key string) (field *Shape, added bool) {
	if s.seen&mapped == 0 {
		if field, added = s.fields.Named(key); len(s.fields.shapes) <= maxStructFields {
			return field, added
		}
		s.becomeMap()
	}
	return s.elements(), false
}

func (s *Shape) elements() *Shape {
	if s.element == nil {
		s.element = new(Shape)
	}
	return s.element
}

func (s *Shape) becomeMap() {
	s.seen |= mapped
	for _, field := range s.fields.shapes {
		s.elements().merge(field)
	}
	s.fields = Columns{}
}

// merge adds what other has seen. It keeps no reference to other.
func (s *Shape) merge(other *Shape) {
	s.seen |= other.seen
	s.whole, s.scale = max(s.whole, other.whole), max(s.scale, other.scale)
	if other.element != nil {
		s.elements().merge(other.element)
	}
	s.fields.Merge(&other.fields)
	if s.seen&mapped != 0 || len(s.fields.shapes) > maxStructFields {
		s.becomeMap()
	}
}

// Notation returns what the values have settled.
func (s *Shape) Notation() Notation {
	n := Notation{Grouped: s.seen&grouped != 0}
	switch s.seen & (notDayFirst | notMonthFirst) {
	case notMonthFirst:
		n.DateOrder = textvalue.DayFirst
	case notDayFirst:
		n.DateOrder = textvalue.MonthFirst
	}
	return n
}

// Unsettled reports whether the values need a Notation that more of them may yet give.
func (s *Shape) Unsettled() bool {
	return s.seen&(text|ambiguous|notDayFirst|notMonthFirst) == ambiguous ||
		s.seen&(text|maybeGrouped|grouped) == maybeGrouped
}

// settle ends one input: its notation says nothing about another's.
// Only a top-level column has a notation at all.
func (s *Shape) settle(nested bool) {
	const bothOrders = notDayFirst | notMonthFirst
	s.mark(text, s.Unsettled() || s.seen&bothOrders == bothOrders || nested && s.seen&ambiguous != 0)
	s.seen &^= bothOrders | ambiguous | maybeGrouped | grouped
	if s.element != nil {
		s.element.settle(true)
	}
	for _, field := range s.fields.shapes {
		field.settle(true)
	}
}
