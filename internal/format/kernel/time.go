package kernel

import "ingest/internal/textvalue"

const (
	firstYear = 1900
	years     = 256
)

// months holds, at 16*(year-firstYear)+month, the days from 1970 to the day before the month
// times 32, plus its length. It is 0 where there is no such month.
var months = func() (months [16 * years]int32) {
	for i := range months {
		year, month := firstYear+i/16, i%16
		if first, ok := textvalue.CivilDays(year, month, 1); ok {
			next, _ := textvalue.CivilDays(year+month/12, month%12+1, 1)
			months[i] = (first-1)<<5 | (next - first)
		}
	}
	return months
}()

// triple reads 12-34-56, with the given byte between the numbers. fault is 0 if it is that.
func triple(word uint64, between byte) (pairs, fault uint64) {
	const separators = 0x0000ff0000ff0000
	word ^= '0'*ones&^separators | uint64(between)*ones&separators
	return word*10 + word>>8, word&separators | (word+(0x80-10)*ones|word)&highBits
}

func unpack(pairs uint64) (a, b, c uint64) {
	return pairs & 0xff, pairs >> 24 & 0xff, pairs >> 48 & 0xff
}

// civil returns the days since 1970, given the first two bytes of a date and the triple of the rest.
func civil(century, pairs uint64) (int32, bool) {
	year, month, day := unpack(pairs)
	century = century&0xffff ^ 0x3030
	year += century&0xff*1000 + century>>8*100 - firstYear
	entry := months[(year*16+month)%(16*years)]
	return entry>>5 + int32(day), year < years && month < 16 && century < 10<<8 && day-1 < uint64(entry&31)
}

// Dates reads the cells from one on as 2024-01-31, in the years around ours, as days since 1970.
// It returns the first that it leaves.
func Dates(c *Cells, from int, out []int32) int {
	data, bounds, stride := c.Data, c.Bounds, c.Stride
	for i := from; i < c.N; i++ {
		before := int(bounds[i*stride])
		pairs, fault := triple(Word(data, before+3), '-')
		days, exists := civil(Word(data, before+1), pairs)
		if out[i] = days; int(bounds[i*stride+1])-before-1 != len("2024-01-31") || fault != 0 || !exists {
			return i
		}
	}
	return c.N
}

// Timestamp reads data[start:end] as 2024-01-31T08:30:00, with T or a space, up to six places
// of a second, and Z, an offset such as +02:00 or neither. It returns microseconds since 1970.
func Timestamp(data []byte, start, end int) (micros int64, zoned, ok bool) {
	at := start + len("2024-01-31T08:30:00")
	if at > end {
		return 0, false, false
	}
	date, badDate := triple(Word(data, start+2), '-')
	clock, badClock := triple(Word(data, at-8), ':')
	days, exists := civil(Word(data, start), date)
	hour, minute, second := unpack(clock)
	if between := data[at-9]; !exists || badDate|badClock != 0 || between != 'T' && between != ' ' || hour > 23 || minute > 59 || second > 59 {
		return 0, false, false
	}
	micros = (int64(days)*86400 + int64(hour*3600+minute*60+second)) * 1e6
	if at < end && data[at] == '.' {
		word := Word(data, at+1) ^ '0'*ones
		places := min(digitRun(word), end-at-1)
		if places < 1 || places > 6 {
			return 0, false, false
		}
		micros += int64(digitsValue(word, places) * Pow10[6-places])
		at += 1 + places
	}
	switch end - at {
	case 0:
		return micros, false, true
	case len("Z"):
		return micros, true, data[at] == 'Z'
	case len("+02:00"):
		clock, badClock = triple(Prefix(Word(data, at+1), 5)|(':'|'0'<<8|'0'<<16)<<40, ':')
		hour, minute, _ = unpack(clock)
		offset := int64(hour*3600+minute*60) * 1e6
		if data[at] == '-' {
			offset = -offset
		}
		return micros - offset, true, badClock == 0 && hour <= 23 && minute <= 59 && (data[at] == '+' || data[at] == '-')
	}
	return 0, false, false
}
