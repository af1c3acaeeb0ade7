package expr

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
)

const (
	microsPerSecond = 1_000_000
	microsPerHour   = 3600 * microsPerSecond
	microsPerDay    = 24 * microsPerHour
	// Computed times stay within the years 1 to 9999, which every reader of a table can show.
	firstDay, lastDay = -719162, 2932896
	timeOutOfRange    = "the result is outside the years 1 to 9999"
	// epochToMonday moves day 0, a Thursday, so that weeks start on Monday.
	epochToMonday = 3 * microsPerDay
)

// unit is a length of time, in months or in microseconds.
type unit struct {
	name           string
	months, micros int64
}

var units = []unit{
	{"year", 12, 0}, {"quarter", 3, 0}, {"month", 1, 0}, {"week", 0, 7 * microsPerDay}, {"day", 0, microsPerDay},
	{"hour", 0, microsPerHour}, {"minute", 0, 60 * microsPerSecond}, {"second", 0, microsPerSecond},
	{"millisecond", 0, 1000}, {"microsecond", 0, 1},
}

const unitList = "year, quarter, month, week, day, hour, minute, second, millisecond or microsecond"

func findUnit(name string) (unit, bool) {
	name = strings.TrimSuffix(strings.ToLower(name), "s")
	for _, u := range units {
		if u.name == name {
			return u, true
		}
	}
	return unit{}, false
}

func (b *binder) unit(name string) unit {
	u, ok := findUnit(name)
	if !ok {
		b.refuse("unknown unit %q; use %s", name, unitList)
	}
	return u
}

func floorDiv(x, y int64) int64 { return x/y + x%y>>63 }

func utc(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func inRange(micros int64) bool {
	return firstDay*microsPerDay <= micros && micros < (lastDay+1)*microsPerDay
}

// count returns how many units have begun between 1970 and a time.
func (u unit) count(micros int64) int64 {
	switch {
	case u.months > 0:
		year, month, _ := utc(micros).Date()
		return floorDiv(int64(year-1970)*12+int64(month-1), u.months)
	case u.name == "week":
		micros += epochToMonday
	}
	return floorDiv(micros, u.micros)
}

func (u unit) truncate(micros int64) int64 {
	switch count := u.count(micros); {
	case u.months > 0:
		return time.Date(1970, time.Month(1+count*u.months), 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	case u.name == "week":
		return count*u.micros - epochToMonday
	default:
		return count * u.micros
	}
}

// add ends on the month's last day where that month is too short.
func (u unit) add(micros, amount int64) (int64, string) {
	const mostMonths = 12 * 10_000
	span, tooLong := multiplyIntegers(amount, u.months+u.micros)
	if tooLong != "" || u.months > 0 && (span > mostMonths || span < -mostMonths) {
		return 0, timeOutOfRange
	}
	if u.months > 0 {
		year, month, day := utc(micros).Date()
		last := time.Date(year, month+time.Month(span)+1, 0, 0, 0, 0, 0, time.UTC)
		span = last.UnixMicro() - int64(max(last.Day()-day, 0))*microsPerDay - floorDiv(micros, microsPerDay)*microsPerDay
	}
	sum, tooLong := addIntegers(micros, span)
	return sum, unless(tooLong == "" && inRange(sum), timeOutOfRange)
}

// moment returns a timestamp for a date, a timestamp or text.
func (b *binder) moment(n *node) *node {
	if n = b.wantTime(n); n.kind.ID() == arrow.TIMESTAMP {
		return n
	}
	return b.applyMonotonic(schema.Timestamp, mapValues(func(days int32) (int64, bool) {
		micros, tooLong := multiplyIntegers(int64(days), microsPerDay)
		return micros, tooLong == ""
	}, timeOutOfRange), n)
}

func (b *binder) date(args []*node) *node {
	n := b.wantTime(args[0])
	if n.kind.ID() == arrow.DATE32 {
		return n
	}
	return b.applyMonotonic(dateType, mapValues(func(micros int64) (int32, bool) { return int32(floorDiv(micros, microsPerDay)), true }, ""), n)
}

// timeParts are the integer fields of a time, each also a function of that name.
var timeParts = map[string]func(time.Time) int{
	"year":      time.Time.Year,
	"quarter":   func(t time.Time) int { return int(t.Month()+2) / 3 },
	"month":     func(t time.Time) int { return int(t.Month()) },
	"week":      func(t time.Time) int { _, week := t.ISOWeek(); return week },
	"day":       time.Time.Day,
	"dayofweek": func(t time.Time) int { return int(t.Weekday()) },
	"dayofyear": time.Time.YearDay,
	"hour":      time.Time.Hour,
	"minute":    time.Time.Minute,
	"second":    time.Time.Second,
}

func (b *binder) timePart(name string, n *node) *node {
	part := timeParts[name]
	result := b.applyMonotonic(arrow.PrimitiveTypes.Int32, mapValues(func(micros int64) (int32, bool) { return int32(part(utc(micros))), true }, ""), b.moment(n))
	result.monotonic = result.monotonic && name == "year"
	return result
}

func (b *binder) datePart(args []*node) *node {
	name := strings.ToLower(b.wantConstantText(args[0], "the part"))
	if name == "epoch" {
		return b.epoch(args[1:])
	}
	if timeParts[name] == nil {
		b.refuse("unknown part %q; use year, quarter, month, week, day, dayofweek, dayofyear, hour, minute, second or epoch", name)
	}
	return b.timePart(name, args[1])
}

func (b *binder) dateTrunc(args []*node) *node {
	u, n := b.unit(b.wantConstantText(args[0], "the unit")), b.wantTime(args[1])
	moment := b.moment(n)
	truncated := b.applyMonotonic(moment.kind, mapValues(func(micros int64) (int64, bool) { return u.truncate(micros), true }, ""), moment)
	if n.kind.ID() == arrow.DATE32 {
		return b.date([]*node{truncated})
	}
	return truncated
}

func (b *binder) dateDiff(args []*node) *node {
	u := b.unit(b.wantConstantText(args[0], "the unit"))
	return b.apply(int64Type, mapPairs(func(from, to int64) (int64, string) {
		return integerOperators["-"](u.count(to), u.count(from))
	}), b.moment(args[1]), b.moment(args[2]))
}

func (b *binder) epoch(args []*node) *node {
	return b.apply(float64Type, mapValues(func(micros int64) (float64, bool) { return float64(micros) / microsPerSecond, true }, ""), b.moment(args[0]))
}

// epochMillis turns a time into milliseconds since 1970, and those into a timestamp.
func (b *binder) epochMillis(args []*node) *node {
	if isNumber(args[0].kind) {
		return b.sinceEpoch(args[0], b.unit("millisecond"))
	}
	return b.apply(int64Type, mapValues(func(micros int64) (int64, bool) { return floorDiv(micros, 1000), true }, ""), b.moment(args[0]))
}

func (b *binder) toTimestamp(args []*node) *node {
	if isInteger(args[0].kind) {
		return b.sinceEpoch(args[0], b.unit("second"))
	}
	return b.apply(schema.Timestamp, mapValues(func(seconds float64) (int64, bool) {
		whole, fraction := math.Modf(seconds)
		micros := int64(whole)*microsPerSecond + int64(math.Round(fraction*microsPerSecond))
		return micros, math.Abs(seconds) < 1e12 && inRange(micros)
	}, timeOutOfRange), b.wantDouble(args[0]))
}

func (b *binder) sinceEpoch(amount *node, u unit) *node {
	return b.apply(schema.Timestamp, mapPairs(u.add), b.constant(schema.Timestamp, int64(0)), b.wantInteger(amount))
}

func (b *binder) makeDate(args []*node) *node {
	return b.apply(dateType, func(c *call) arrow.Array {
		r := c.cursor()
		out, buffer := output[int32](c)
		for r.index = range out {
			year, month, day := int(r.integer(0)), time.Month(r.integer(1)), int(r.integer(2))
			t := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
			if t.Month() != month || t.Day() != day || year < 1 || year > 9999 {
				c.fail(r.index, "there is no such date")
			}
			out[r.index] = int32(t.UnixMicro() / microsPerDay)
		}
		return c.finish(buffer)
	}, b.signature("iii", args)...)
}

func (b *binder) now([]*node) *node { return b.constant(schema.Timestamp, time.Now().UnixMicro()) }

func (b *binder) today([]*node) *node { return b.date([]*node{b.now(nil)}) }

// dateArithmetic binds a date plus or minus days, and the days between two dates.
func (b *binder) dateArithmetic(op string, left, right *node) *node {
	if op == "+" && left.kind.ID() != arrow.DATE32 {
		left, right = right, left
	}
	if op == "-" && !isNumber(right.kind) {
		left, right = b.adapt(left, dateType), b.adapt(right, dateType)
	}
	switch isDate := left.kind.ID() == arrow.DATE32; {
	case isDate && op == "-" && right.kind.ID() == arrow.DATE32:
		return b.apply(int64Type, mapPairs(func(x, y int32) (int64, string) { return int64(x) - int64(y), "" }), left, right)
	case isDate && (op == "+" || op == "-") && (isInteger(right.kind) || right.kind.ID() == arrow.NULL):
		return b.shift(left, right, b.unit("day"), op == "-")
	}
	return b.refuse("there is no %s %s %s; add an INTERVAL, or use date_diff('second', start, end)",
		schema.TypeName(left.kind), op, schema.TypeName(right.kind))
}

// shift moves a time. A date stays a date if the unit is whole days.
func (b *binder) shift(n, amount *node, u unit, back bool) *node {
	if amount = b.wantInteger(amount); back {
		amount = b.negate(amount)
	}
	moment := b.moment(n)
	shifted := b.apply(moment.kind, mapPairs(u.add), moment, amount)
	if n.kind.ID() == arrow.DATE32 && u.micros%microsPerDay == 0 {
		return b.date([]*node{shifted})
	}
	return shifted
}

// addInterval binds INTERVAL 3 DAY, INTERVAL (n) DAY and INTERVAL '1 day 12 hours'.
func (b *binder) addInterval(n *node, interval *syntax, back bool) *node {
	amount := interval.operands[0]
	if interval.text != "" {
		return b.shift(n, b.bind(amount), b.unit(interval.text), back)
	}
	words := strings.Fields(amount.text)
	wellFormed := len(words) > 0 && len(words)%2 == 0 && len(words) <= 2*len(units)
	for ; wellFormed && len(words) > 0; words = words[2:] {
		count, err := strconv.ParseInt(words[0], 10, 64)
		if wellFormed = err == nil; wellFormed {
			n = b.shift(n, b.constant(int64Type, count), b.unit(words[1]), back)
		}
	}
	if !wellFormed {
		b.at = interval
		b.refuse("an interval is whole numbers with units, such as INTERVAL '1 day 12 hours'")
	}
	return n
}
