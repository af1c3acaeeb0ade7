package kernel

import "ingest/internal/textvalue"

// triple reads 12-34-56, with the given byte between the numbers.
func triple(word uint64, between byte) (a, b, c int, ok bool) {
	const separators = 0x0000ff0000ff0000
	word ^= '0'*ones&^separators | uint64(between)*ones&separators
	pairs := word*10 + word>>8
	return int(pairs & 0xff), int(pairs >> 24 & 0xff), int(pairs >> 48 & 0xff), word&separators == 0 && digitRun(word) == 8
}

// Date reads 2024-01-31 at an offset, as days since 1970.
func Date(data []byte, at int) (int32, bool) {
	year, month, day, ok := triple(Word(data, at+2), '-')
	thousands, hundreds := data[at]-'0', data[at+1]-'0'
	days, exists := textvalue.CivilDays(int(thousands)*1000+int(hundreds)*100+year, month, day)
	return days, ok && exists && thousands <= 9 && hundreds <= 9
}

// Timestamp reads data[start:end] as 2024-01-31T08:30:00, with T or a space, up to six places
// of a second, and Z, an offset such as +02:00 or neither. It returns microseconds since 1970.
func Timestamp(data []byte, start, end int) (micros int64, zoned, ok bool) {
	at := start + len("2024-01-31T08:30:00")
	if at > end {
		return 0, false, false
	}
	days, isDate := Date(data, start)
	hour, minute, second, isTime := triple(Word(data, at-8), ':')
	if between := data[at-9]; !isDate || !isTime || between != 'T' && between != ' ' || hour > 23 || minute > 59 || second > 59 {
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
		hour, minute, _, ok = triple(Prefix(Word(data, at+1), 5)|(':'|'0'<<8|'0'<<16)<<40, ':')
		offset := int64(hour*3600+minute*60) * 1e6
		if data[at] == '-' {
			offset = -offset
		}
		return micros - offset, true, ok && hour <= 23 && minute <= 59 && (data[at] == '+' || data[at] == '-')
	}
	return 0, false, false
}
