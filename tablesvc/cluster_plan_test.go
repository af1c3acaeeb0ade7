package tablesvc

import (
	"fmt"
	"slices"
	"testing"

	"ingest/commitlog"
)

const packTarget = 120 << 20

func filesOfSizes(partition string, sizes ...int64) (files []commitlog.DataFile) {
	for i, size := range sizes {
		files = append(files, commitlog.DataFile{Partition: partition, Instant: fmt.Sprintf("%09d", i), Path: fmt.Sprint(partition, "/", i), Bytes: size})
	}
	return files
}

func planPacking(files []commitlog.DataFile) [][]commitlog.DataFile {
	return new(Packer).Plan(files, commitlog.Settings{FileBytes: packTarget})
}

func TestPlanMergesWhatIsWorthIt(t *testing.T) {
	const kb, mb = 1 << 10, 1 << 20
	for name, test := range map[string]struct {
		files []commitlog.DataFile
		want  string
	}{
		"one file":             {filesOfSizes("a", kb), "[]"},
		"tiny files":           {filesOfSizes("a", 40*kb, kb), "[[a/0 a/1]]"},
		"full files stay":      {filesOfSizes("a", 70*mb, 120*mb, kb), "[]"},
		"three alike":          {filesOfSizes("a", 11*mb, 10*mb, 9*mb), "[[a/0 a/1 a/2]]"},
		"a larger one waits":   {filesOfSizes("a", 30*mb, mb, mb, mb), "[[a/1 a/2 a/3]]"},
		"enough for a file":    {filesOfSizes("a", 50*mb, 45*mb), "[[a/0 a/1]]"},
		"no group is too big":  {filesOfSizes("a", 50*mb, 50*mb, 50*mb, 50*mb, 50*mb), "[[a/0 a/1] [a/2 a/3]]"},
		"partitions are apart": {slices.Concat(filesOfSizes("a", kb, kb), filesOfSizes("b", kb, kb, kb), filesOfSizes("c", kb)), "[[b/0 b/1 b/2] [a/0 a/1]]"},
	} {
		got := [][]string{}
		for _, group := range planPacking(test.files) {
			var paths []string
			for _, file := range group {
				paths = append(paths, file.Path)
			}
			got = append(got, paths)
		}
		if fmt.Sprint(got) != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func TestPlanBoundsARound(t *testing.T) {
	for size, want := range map[int64]int{100: maxRoundFiles, 10 << 20: 12 * maxRoundFullFiles} {
		if got := len(slices.Concat(planPacking(filesOfSizes("a", slices.Repeat([]int64{size}, 30_000)...))...)); got != want {
			t.Errorf("a round takes %d files of %d bytes, want %d", got, size, want)
		}
	}
}

func TestAStreamIsRewrittenFewTimesIntoFewFiles(t *testing.T) {
	for _, size := range []int64{5 << 10, 100 << 10, 3 << 20} {
		const commits, every = 20_000, 4
		var live []commitlog.DataFile
		var rewritten int64
		for commit := range commits {
			name := fmt.Sprintf("%09d", commit)
			if live = append(live, commitlog.DataFile{Instant: name, Path: name, Bytes: size}); commit%every != 0 {
				continue
			}
			for _, group := range planPacking(live) {
				live = slices.DeleteFunc(live, func(f commitlog.DataFile) bool {
					return slices.ContainsFunc(group, func(g commitlog.DataFile) bool { return g.Path == f.Path })
				})
				rewritten += storedBytes(group)
				if storedBytes(group) < packTarget/2 {
					live = append(live, commitlog.DataFile{Instant: name, Path: group[0].Path, Bytes: storedBytes(group)})
				}
			}
			if len(live) > 20 {
				t.Fatalf("%d small files after %d commits of %d bytes", len(live), commit, size)
			}
		}
		if times := float64(rewritten) / float64(commits*size); times > 10 {
			t.Errorf("commits of %d bytes were rewritten %.1f times", size, times)
		}
	}
}
