package textvalue

import (
	"fmt"
	"strings"
	"time"
)

const (
	secondsPerDay   = 24 * 60 * 60
	microsPerSecond = 1_000_000
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder uint8

// The orders are bits, so that they can also say which readings of a date are possible.
const (
	UnknownOrder DateOrder = iota
	DayFirst
	MonthFirst
	EitherOrder
)

// ParseDateOrder reads "dmy", "mdy", or "" for unknown.
func ParseDateOrder(s string) (DateOrder, error) {
	switch strings.ToLower(s) {
	case "":
		return UnknownOrder, nil
	case "dmy":
		return DayFirst, nil
	case "mdy":
		return MonthFirst, nil
	}
	return UnknownOrder, fmt.Errorf("unknown date order %q; use dmy or mdy", s)
}

// Moment is a date, perhaps with a time of day and an offset, as it was written.
type Moment struct {
	year, month, day int // month and day are swapped if Ordered and read day first
	micros           int64
	offset           int // seconds east of UTC

	// Ordered means that it starts with two numbers, of which either might be the month.
	Ordered          bool
	HasTime, HasZone bool
	// SubMicro means that it has digits other than zero below a microsecond, which are cut.
	SubMicro bool
}

// ParseMoment reads a date (2024-01-31, 2024/1/31, 31.01.2024, 1/31/2024, 31 Jan 2024 or
// January 31, 2024), then perhaps a time (8:30, T08:30:00.25, 8:30 PM) and zone (Z, UTC, +02:00).
func ParseMoment(s string) (m Moment, ok bool) {
	if s, ok = m.cutDate(s); !ok || m.Orders() == UnknownOrder {
		return m, false
	}
	if s == "" {
		return m, true
	}
	if s[0] != ' ' && s[0]|0x20 != 't' {
		return m, false
	}
	if s, ok = m.cutTime(s[1:]); !ok {
		return m, false
	}
	ok = s == "" || m.readZone(strings.TrimPrefix(s, " "))
	return m, ok
}

// cutInt reads a number of least to most digits; it is negative if there is none.
func cutInt(s string, least, most int) (v int, rest string) {
	digits, rest := cutDigits(s)
	if len(digits) < least || len(digits) > most {
		return -1, rest
	}
	for i := range len(digits) {
		v = v*10 + int(digits[i]-'0')
	}
	return v, rest
}

// cutMonthName reads an English month, in full or by three letters; it is negative if there is none.
func cutMonthName(s string) (month int, rest string) {
	n := 0
	for n < len(s) && s[n]|0x20-'a' < 26 {
		n++
	}
	for month := time.January; month <= time.December && n >= 3; month++ {
		if name := month.String(); strings.EqualFold(s[:n], name) || strings.EqualFold(s[:n], name[:3]) {
			return int(month), s[n:]
		}
	}
	return -1, s
}

func (m *Moment) cutDate(s string) (rest string, ok bool) {
	lead, rest := cutDigits(s)
	if lead == "" {
		m.month, rest = cutMonthName(s)
		rest, spaced := strings.CutPrefix(rest, " ")
		m.day, rest = cutInt(rest, 1, 2)
		m.year, rest = cutInt(strings.TrimPrefix(strings.TrimPrefix(rest, ","), " "), 4, 4)
		return rest, spaced
	}
	if rest == "" || strings.IndexByte("-/. ", rest[0]) < 0 {
		return "", false
	}
	between, rest := rest[:1], rest[1:]
	var named bool
	if m.month, rest = cutMonthName(rest); m.month > 0 {
		named = true
	} else if m.month, rest = cutInt(rest, 1, 2); between == " " {
		return "", false
	}
	if rest, ok = strings.CutPrefix(rest, between); !ok {
		return "", false
	}
	if len(lead) == 4 {
		m.year, _ = cutInt(lead, 4, 4)
		m.day, rest = cutInt(rest, 1, 2)
		return rest, between != "." || len(s)-len(rest) == len("2024.01.31") // 2024.1.3 is a version
	}
	m.day, _ = cutInt(lead, 1, 2)
	m.year, rest = cutInt(rest, 4, 4)
	if !named {
		m.Ordered, m.month, m.day = true, m.day, m.month
	}
	return rest, true
}

func (m *Moment) cutTime(s string) (rest string, ok bool) {
	hour, s := cutInt(s, 1, 2)
	if s, ok = strings.CutPrefix(s, ":"); !ok {
		return "", false
	}
	minute, s := cutInt(s, 2, 2)
	second := 0
	if s != "" && s[0] == ':' {
		if second, s = cutInt(s[1:], 2, 2); s != "" && (s[0] == '.' || s[0] == ',') {
			var fraction string
			if fraction, s = cutDigits(s[1:]); fraction == "" {
				return "", false
			}
			for i := range 6 {
				if m.micros *= 10; i < len(fraction) {
					m.micros += int64(fraction[i] - '0')
				}
			}
			m.SubMicro = len(strings.TrimRight(fraction, "0")) > 6
		}
	}
	if half := strings.TrimPrefix(s, " "); len(half) >= 2 && half[1]|0x20 == 'm' && (half[0]|0x20 == 'a' || half[0]|0x20 == 'p') {
		if hour < 1 || hour > 12 {
			return "", false
		}
		if hour, s = hour%12, half[2:]; half[0]|0x20 == 'p' {
			hour += 12
		}
	}
	m.HasTime = true
	m.micros += int64(hour*3600+minute*60+second) * microsPerSecond
	return s, uint(hour) < 24 && uint(minute) < 60 && uint(second) < 60
}

func (m *Moment) readZone(s string) bool {
	m.HasZone = true
	if s == "Z" || s == "z" || s == "UTC" || s == "GMT" {
		return true
	}
	if s == "" || s[0] != '+' && s[0] != '-' {
		return false
	}
	var hours, minutes int
	var rest string
	switch digits := s[1:]; {
	case len(digits) == 2:
		hours, rest = cutInt(digits, 2, 2)
	case len(digits) == 4, len(digits) == 5 && digits[2] == ':':
		hours, _ = cutInt(digits[:2], 2, 2)
		minutes, rest = cutInt(digits[len(digits)-2:], 2, 2)
	default:
		return false
	}
	if m.offset = hours*3600 + minutes*60; s[0] == '-' {
		m.offset = -m.offset
	}
	return rest == "" && uint(hours) < 24 && uint(minutes) < 60
}

// Orders returns the orders in which the date exists.
func (m *Moment) Orders() (orders DateOrder) {
	if _, ok := CivilDays(m.year, m.month, m.day); ok {
		if !m.Ordered {
			return EitherOrder
		}
		orders = MonthFirst
	}
	if _, ok := CivilDays(m.year, m.day, m.month); ok && m.Ordered {
		orders |= DayFirst
	}
	return orders
}

// Ambiguous reports whether the two orders give two different dates.
func (m *Moment) Ambiguous() bool {
	return m.Ordered && m.month != m.day && m.Orders() == EitherOrder
}

// Days returns the date as days since 1970. It fails if there is no such date in that order,
// or if the order is needed and not known.
func (m *Moment) Days(order DateOrder) (int32, bool) {
	if m.Ordered && order != DayFirst && order != MonthFirst {
		if m.Ambiguous() {
			return 0, false
		}
		order = m.Orders()
	}
	if m.Ordered && order == DayFirst {
		return CivilDays(m.year, m.day, m.month)
	}
	return CivilDays(m.year, m.month, m.day)
}

// Date is Days for a moment that is no more than a date: it has no zone, and no time but 00:00.
func (m *Moment) Date(order DateOrder) (int32, bool) {
	days, ok := m.Days(order)
	return days, ok && m.micros == 0 && !m.SubMicro && !m.HasZone
}

// Micros returns the instant as microseconds since 1970, reading it in zone (nil is UTC) if it
// has no offset. A time that the zone's clocks skip fails; one that they repeat is the earlier.
func (m *Moment) Micros(order DateOrder, zone *time.Location) (int64, bool) {
	days, ok := m.Days(order)
	wall := int64(days)*secondsPerDay*microsPerSecond + m.micros
	if !ok || m.HasZone || zone == nil || zone == time.UTC {
		return wall - int64(m.offset)*microsPerSecond, ok
	}
	return InZone(wall, zone)
}

// InZone returns the instant at which the clocks of a zone show a time, as Moment.Micros does.
func InZone(wall int64, zone *time.Location) (int64, bool) {
	seconds := time.UnixMicro(wall).Unix()
	offsetAt := func(at int64) int64 {
		_, offset := time.Unix(at, 0).In(zone).Zone()
		return int64(offset)
	}
	for _, near := range [...]int64{seconds - secondsPerDay, seconds + secondsPerDay} {
		if offset := offsetAt(near); offsetAt(seconds-offset) == offset {
			return wall - offset*microsPerSecond, true
		}
	}
	return 0, false
}

var daysBeforeMonth = [...]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// CivilDays returns the days from 1970 to a date in the years 1 to 9999, if there is such a date.
func CivilDays(year, month, day int) (int32, bool) {
	if uint(year-1) >= 9999 || uint(month-1) >= 12 {
		return 0, false
	}
	first, next := daysBeforeMonth[month-1], daysBeforeMonth[month]
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) && month >= 2 {
		if next++; month > 2 {
			first++
		}
	}
	const daysTo1970 = 719162
	past := uint(year - 1)
	return int32(int(past*365+past/4-past/100+past/400) + first + day - 1 - daysTo1970), day >= 1 && first+day <= next
}

// Date reads a date that needs no order to be given, as days since 1970.
func Date(s string) (int32, bool) {
	m, ok := ParseMoment(s)
	if !ok {
		return 0, false
	}
	return m.Date(UnknownOrder)
}

// Timestamp reads a date or timestamp as by Moment.Micros, cutting digits below a microsecond.
func Timestamp(s string, zone *time.Location) (int64, bool) {
	m, ok := ParseMoment(s)
	if !ok {
		return 0, false
	}
	return m.Micros(UnknownOrder, zone)
}
