package kernel

const (
	// Once there is room for calendarFrom keys, their sparse slots no longer stay in a core's cache.
	calendarFrom = 1024
	dateBytes    = len("2024-01-31")
	// A date's place counts from 1980, as if years had 20 months of 40 days: no two spellings share one.
	monthPlaces    = 40
	yearPlaces     = 20 * monthPlaces
	firstPlace     = 1980 * yearPlaces
	calendarPlaces = 1 << 16
	// dateLead bytes are loaded before a date, so that its year ends a word.
	dateLead = 4
)

// calendar remembers the entries of cells that look like dates, each in the place of its day.
// It touches far less memory than their slots and entries do. Its layout is known to the assembly.
type calendar struct {
	// Each of 16 bytes, xored with that of pattern, may be at most that of limits.
	pattern, limits [16]byte
	quote           int                    // 1 if cells are quoted
	entries         [calendarPlaces]uint16 // as in Keys.slots; the last stands for all other years, and stays 0
}

func newCalendar(quote int) *calendar {
	days := &calendar{
		pattern: [16]byte([]byte(`..."0000-00-00".`)),
		limits:  [16]byte{0xff, 0xff, 0xff, 0, 9, 9, 9, 9, 0, 1, 9, 0, 3, 9, 0, 0xff},
		quote:   quote,
	}
	if quote == 0 {
		days.limits[dateLead-1], days.limits[dateLead+dateBytes] = 0xff, 0xff
	}
	return days
}

func isDate(cell []byte) bool {
	if len(cell) == dateBytes+2 {
		cell = cell[1 : 1+dateBytes]
	}
	return len(cell) == dateBytes && cell[4] == '-' && cell[7] == '-'
}

// lookupDates is Lookup, but may stop early: it leaves cells of which many are not in the calendar.
func (k *Keys) lookupDates(c *Cells, from int, out []int32) int {
	quote, one := (len(c.At(from))-dateBytes)/2, *c
	if k.dates[quote] == nil {
		k.dates[quote] = newCalendar(quote)
	}
	days := k.dates[quote]
	for misses := 0; from < c.N && misses <= c.N/16; misses, from = misses+1, from+1 {
		var place int
		if from, place = days.lookup(c, from, out); from == c.N {
			break
		}
		if one.N = from + 1; k.probe(&one, from, out) == from {
			break
		}
		if place < calendarPlaces-1 {
			days.entries[place] = uint16(out[from] + Negatives + 1)
		}
	}
	return from
}

// lookup returns the first cell that the calendar lacks, and the place for it.
func (days *calendar) lookup(c *Cells, from int, out []int32) (_, place int) {
	if whole := (c.N - from) &^ 3; useAVX2 && whole > 0 {
		from += lookupDatesAVX2(&c.Data[0], &c.Bounds[from*c.Stride], c.Stride, whole, &out[from], days)
	}
	for i := from; i < c.N; i++ {
		start, end := c.Span(i)
		year, yearFits := days.digits(c.Data, start, 0)
		day, dayFits := days.digits(c.Data, start, 8)
		place := int((year>>32&0xff*100+year>>48&0xff)*yearPlaces+day>>8&0xff*monthPlaces+day>>32&0xff) - firstPlace
		if !yearFits || !dayFits || end-start != dateBytes+2*days.quote || uint(place) >= calendarPlaces {
			return i, calendarPlaces
		}
		if days.entries[place] == 0 {
			return i, place
		}
		out[i] = int32(days.entries[place]) - Negatives - 1
	}
	return c.N, 0
}

// digits reads one of the two words of a cell, and gives each byte the number that starts there and has two digits.
func (days *calendar) digits(data []byte, start, half int) (pairs uint64, fits bool) {
	limits := Word(days.limits[:], half)
	checked := ^(limits & highBits >> 7 * 0xff)
	word := (Word(data, start+days.quote-dateLead+half) ^ Word(days.pattern[:], half)) & checked
	return word*10 + word>>8, (word+lowBits-limits&checked|word)&highBits == 0
}
