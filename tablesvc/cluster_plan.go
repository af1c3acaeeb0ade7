package tablesvc

import (
	"cmp"
	"maps"
	"slices"

	"ingest/commitlog"
)

const (
	// A merge must make its largest file this many times larger, so that a byte is rewritten
	// only a logarithmic number of times on its way to a full file.
	minMergeGrowth = 2.5
	// tinyFileBytes is less to rewrite than a request costs, so such files always merge.
	tinyFileBytes = 64 << 10

	// These bound one round, and so the size of its commit and the work that a conflict wastes.
	maxGroupFiles     = 5000
	maxRoundFiles     = 20_000
	maxRoundGroups    = 500
	maxRoundFullFiles = 8
)

// Plan picks the groups of small files that are worth merging now, those with the most files first.
func (*Packer) Plan(files []commitlog.DataFile, settings commitlog.Settings) [][]commitlog.DataFile {
	target := settings.WithDefaults().FileBytes
	small := map[string][]commitlog.DataFile{}
	for _, file := range files {
		if file.Bytes < target/2 {
			small[file.Partition] = append(small[file.Partition], file)
		}
	}
	var groups [][]commitlog.DataFile
	for _, partition := range slices.Sorted(maps.Keys(small)) {
		groups = append(groups, groupPartition(small[partition], target)...)
	}
	slices.SortStableFunc(groups, func(a, b []commitlog.DataFile) int { return cmp.Compare(len(b), len(a)) })

	var count int
	var bytes int64
	for i, group := range groups {
		count, bytes = count+len(group), bytes+storedBytes(group)
		if i == maxRoundGroups || count > maxRoundFiles || bytes > maxRoundFullFiles*target {
			return groups[:i]
		}
	}
	return groups
}

// groupPartition fills whole files with neighbours in time, and merges of the rest what is alike in size.
func groupPartition(files []commitlog.DataFile, target int64) (groups [][]commitlog.DataFile) {
	slices.SortFunc(files, oldestFirst)
	var start int
	var bytes int64
	for i, file := range files {
		if bytes+file.Bytes > target || i-start == maxGroupFiles {
			groups, start, bytes = append(groups, files[start:i:i]), i, 0
		}
		bytes += file.Bytes
	}
	rest := files[start:]
	if bytes < target/4*3 {
		rest = alikeInSize(rest, min(tinyFileBytes, target/64))
	}
	if len(rest) > 1 {
		groups = append(groups, rest)
	}
	return groups
}

// alikeInSize returns the smallest files, as many as can merge with enough growth.
func alikeInSize(files []commitlog.DataFile, tiny int64) []commitlog.DataFile {
	slices.SortStableFunc(files, func(a, b commitlog.DataFile) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var count int
	var bytes int64
	for i, file := range files {
		if bytes += file.Bytes; file.Bytes <= tiny || float64(bytes) >= minMergeGrowth*float64(file.Bytes) {
			count = i + 1
		}
	}
	slices.SortFunc(files[:count], oldestFirst)
	return files[:count]
}

func oldestFirst(a, b commitlog.DataFile) int {
	return cmp.Or(cmp.Compare(a.Instant, b.Instant), cmp.Compare(a.Path, b.Path))
}

func storedBytes(files []commitlog.DataFile) (total int64) {
	for _, file := range files {
		total += file.Bytes
	}
	return total
}
