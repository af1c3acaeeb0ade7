package tablesvc

import (
	"context"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
)

// ledger is what a table's history says about its files.
type ledger struct {
	commits  []commitlog.Entry
	written  map[string]commitlog.DataFile // by path
	newest   map[fileGroup]string          // the path of each group's last version
	replaced map[fileGroup]bool
}

type fileGroup struct{ partition, id string }

func readLedger(ctx context.Context, log *commitlog.Log) (ledger, error) {
	history, err := log.History(ctx)
	l := ledger{written: map[string]commitlog.DataFile{}, newest: map[fileGroup]string{}, replaced: map[fileGroup]bool{}}
	for _, entry := range history {
		if hudi.Action(entry.Action).ChangesRows() {
			l.commits = append(l.commits, entry)
		}
		for _, file := range entry.Files {
			l.written[file.Path] = file
			l.newest[fileGroup{file.Partition, file.FileID}] = file.Path
		}
		for partition, ids := range entry.Replaced {
			for _, id := range ids {
				l.replaced[fileGroup{partition, id}] = true
			}
		}
	}
	return l, err
}

func (l ledger) isLive(path string) bool {
	file, known := l.written[path]
	group := fileGroup{file.Partition, file.FileID}
	return known && l.newest[group] == path && !l.replaced[group]
}

func (l ledger) isRetired(path string) bool {
	_, known := l.written[path]
	return known && !l.isLive(path)
}

// covers reports whether the history would name a commit at that instant. Ours begins with
// an empty commit; one that begins with files is another engine's, whose start may be gone.
func (l ledger) covers(instant string) bool {
	return len(l.commits) == 0 || len(l.commits[0].Files) == 0 || instant >= l.commits[0].Instant
}
