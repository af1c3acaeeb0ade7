package kernel

import "unsafe"

const (
	// calendarDays is a little over eleven years.
	calendarDays = 4096
	// calendarFrom keys, and their sparse slots, no longer stay in a core's cache.
	calendarFrom = 1024
	dateBytes    = len("2024-01-31")
)

// calendar remembers the indices of cells that look like dates, each in the place of its day.
// That is a tenth of the memory that their slots and entries touch, and there are no collisions.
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

// lookup returns the first cell that the calendar lacks, and the place for it. It checks no bounds.
func (days *calendar) lookup(c *Cells, from, quote int, out []int32) (int, *calendarDay) {
	data, bounds, step := unsafe.Pointer(&c.Data[0]), unsafe.Pointer(&c.Bounds[0]), 4*c.Stride
	years := unsafe.Add(data, 1+quote+2)
	out = out[:c.N]
	for i, at := from, from*step; uint(i) < uint(len(out)); i, at = i+1, at+step {
		span := (*[2]uint32)(unsafe.Add(bounds, at))
		before, end := span[0], span[1]
		pairs := load(unsafe.Add(years, before)) & 0x0f0f000f0f000f0f * (10<<8 + 1) >> 8 & 0x00ff0000ff0000ff
		day := &days[pairs*(12*31<<48|31<<24|1)>>48%calendarDays]
		if uint32(day.length) != end-before || day.tail != load(unsafe.Add(data, int(end)-8)) || day.head != uint32(load(unsafe.Add(data, int(before)+1))) {
			return i, day
		}
		out[i] = int32(day.index)
	}
	return len(out), nil
}
