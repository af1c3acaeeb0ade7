package kernel

const (
	// calendarDays is a little over eleven years.
	calendarDays = 4096
	// Once there is room for calendarFrom keys, their sparse slots no longer stay in a core's cache.
	calendarFrom = 1024
	dateBytes    = len("2024-01-31")
	// These turn 24-01-31 into a count of days, as if every month had 31.
	dateDigits, datePairs, dateWeights = 0x0f0f000f0f000f0f, 0x00ff0000ff0000ff, 12*31<<48 | 31<<24 | 1
)

// calendar remembers the indices of cells that look like dates, each in the place of its day.
// It touches far less memory than their slots and entries do, and near days never collide.
type calendar [calendarDays]calendarDay

// calendarDay holds a cell as its first and its last bytes, which cover a date in quotes.
type calendarDay struct {
	tail   uint64
	head   uint32
	index  int16
	length uint16 // plus one, so that the zero value matches no cell
}

func isDate(cell []byte) bool {
	if len(cell) == dateBytes+2 {
		cell = cell[1 : 1+dateBytes]
	}
	return len(cell) == dateBytes && cell[4] == '-' && cell[7] == '-'
}

// lookupDates is Lookup, but may stop early: it leaves cells of which many are not in the calendar.
func (k *Keys) lookupDates(c *Cells, from int, out []int32) int {
	if k.dates == nil {
		k.dates = new(calendar)
	}
	quote, one := (len(c.At(from))-dateBytes)/2, *c
	for misses := 0; from < c.N && misses <= c.N/16; misses, from = misses+1, from+1 {
		var day *calendarDay
		if from, day = k.dates.lookup(c, from, quote, out); from == c.N {
			break
		}
		if one.N = from + 1; k.probe(&one, from, out) == from {
			break
		}
		if start, end := c.Span(from); isDate(c.At(from)) {
			*day = calendarDay{Word(c.Data, end-8), uint32(Word(c.Data, start)), int16(out[from]), uint16(end - start + 1)}
		}
	}
	return from
}

// lookup returns the first cell that the calendar lacks, and the place for it.
func (days *calendar) lookup(c *Cells, from, quote int, out []int32) (int, *calendarDay) {
	if useAVX2 {
		from += lookupDatesAVX2(&c.Data[0], &c.Bounds[from*c.Stride], c.Stride, c.N-from, &out[from], days, quote)
	}
	for i := from; i < c.N; i++ {
		start, end := c.Span(i)
		pairs := Word(c.Data, start+quote+2) & dateDigits * (10<<8 + 1) >> 8 & datePairs
		day := &days[pairs*dateWeights>>48%calendarDays]
		if int(day.length) != end-start+1 || day.tail != Word(c.Data, end-8) || day.head != uint32(Word(c.Data, start)) {
			return i, day
		}
		out[i] = int32(day.index)
	}
	return c.N, nil
}
