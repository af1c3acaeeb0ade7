package batch

import (
	"encoding/binary"
	"math"
	"slices"
)

// sortEntry is a row, with the eight bytes of its key that are being sorted by.
type sortEntry struct {
	word uint64
	pick Pick
}

const (
	sortEntryBytes = 16
	// fewEntries are sorted faster by insertion than by counting.
	fewEntries = 64
)

// Order returns the rows in the order of their keys.
func (k *Keys) Order(budget *Budget) []int32 {
	if k.Len() == 0 {
		return nil
	}
	order, memory := sortedRows(budget, []Keys{*k})
	defer budget.Free(memory)
	return slices.Clone(order)
}

// sortedRows returns the rows of keys, numbered through, in stable order, and the block of memory to free afterwards.
func sortedRows(budget *Budget, keys []Keys) ([]int32, []byte) {
	rows, firstRows := 0, make([]int32, len(keys))
	for i := range keys {
		firstRows[i] = int32(rows)
		rows += keys[i].Len()
	}
	first, second := budget.Raw(rows*sortEntryBytes), budget.Raw(rows*sortEntryBytes)
	defer budget.Free(first)
	entries := View[sortEntry](first)[:0]
	for source := range keys {
		for row := range keys[source].Len() {
			entries = append(entries, sortEntry{pick: Pick{int32(source), int32(row)}})
		}
	}
	if places, ok := varyingPlaces(keys); ok {
		packWords(keys, places, entries)
		sortWords(entries, View[sortEntry](second))
	} else {
		sortFrom(keys, entries, View[sortEntry](second), 0)
	}
	order := View[int32](second)[:rows]
	for i, entry := range entries {
		order[i] = firstRows[entry.pick.Source] + entry.pick.Row
	}
	return order, second
}

// keyWord returns eight bytes of a padded key, with zeros past its end.
func keyWord(key []byte, at int) uint64 {
	left := uint(max(len(key)-at, 0))
	return binary.BigEndian.Uint64(key[at:at+8]) &^ (math.MaxUint64 >> (8 * left))
}

// varyingPlaces returns the places where keys differ, if all have one length and they are at most eight.
// Dates and integers seldom use more than a few of their bytes.
func varyingPlaces(keys []Keys) (places []int, ok bool) {
	first := keys[0].At(0)
	for i := range keys {
		for row, start := range keys[i].starts {
			if start != row*len(first) {
				return nil, false
			}
		}
	}
	for at := 0; at < len(first) && len(places) <= 8; at += 8 {
		var varying uint64
		want := binary.BigEndian.Uint64(first[at : at+8])
		for i := range keys {
			data := keys[i].data
			for from, end := at, keys[i].Len()*len(first); from < end; from += len(first) {
				varying |= binary.BigEndian.Uint64(data[from:]) ^ want
			}
		}
		for place := at; place < min(at+8, len(first)); place++ {
			if byte(varying>>(56-8*(place-at))) != 0 {
				places = append(places, place)
			}
		}
	}
	return places, len(places) <= 8
}

// packWords gives each entry the bytes of its key at the given places.
func packWords(keys []Keys, places []int, entries []sortEntry) {
	for i := range keys {
		rows, width := keys[i].Len(), len(keys[i].At(0))
		for _, place := range places {
			data := keys[i].data[place:]
			for row := range entries[:rows] {
				entries[row].word = entries[row].word<<8 | uint64(data[row*width])
			}
		}
		entries = entries[rows:]
	}
}

// sortWords is a stable sort by word.
func sortWords(entries, spare []sortEntry) {
	if len(entries) <= fewEntries {
		sortByInsertion(entries)
		return
	}
	var varying uint64
	for i := range entries {
		varying |= entries[i].word ^ entries[0].word
	}
	// Low bytes that are in order already need no pass, as when rows arrive sorted by a later key.
	for settled := uint64(math.MaxUint64); settled&varying != 0; settled >>= 8 {
		if isSorted(entries, settled) {
			varying &^= settled
		}
	}
	sortByCounting(entries, spare[:len(entries)], varying)
}

func isSorted(entries []sortEntry, mask uint64) bool {
	for i := 1; i < len(entries); i++ {
		if entries[i-1].word&mask > entries[i].word&mask {
			return false
		}
	}
	return true
}

// sortFrom sorts entries whose keys agree before depth.
func sortFrom(keys []Keys, entries, spare []sortEntry, depth int) {
	for i := range entries {
		entry := &entries[i]
		entry.word = keyWord(keys[entry.pick.Source].At(int(entry.pick.Row)), depth)
	}
	sortWords(entries, spare)
	for start, end := 0, 1; start < len(entries); start, end = end, end+1 {
		for end < len(entries) && entries[end].word == entries[start].word {
			end++
		}
		// No key is a prefix of another, so if one of these ends here, all are equal.
		if pick := entries[start].pick; end-start > 1 && len(keys[pick.Source].At(int(pick.Row))) > depth+8 {
			sortFrom(keys, entries[start:end], spare, depth+8)
		}
	}
}

func sortByInsertion(entries []sortEntry) {
	for i, entry := range entries {
		for ; i > 0 && entries[i-1].word > entry.word; i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = entry
	}
}

// sortByCounting makes one stable pass for each byte of the word that varies, the lowest first.
func sortByCounting(entries, spare []sortEntry, varying uint64) {
	from, to := entries, spare
	for shift := uint(0); shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var places [256]int32
		for i := range from {
			places[byte(from[i].word>>(shift&63))]++
		}
		var total int32
		for i, count := range places {
			places[i], total = total, total+count
		}
		for _, entry := range from {
			place := &places[byte(entry.word>>(shift&63))]
			to[*place] = entry
			*place++
		}
		from, to = to, from
	}
	if &from[0] != &entries[0] {
		copy(entries, from)
	}
}
