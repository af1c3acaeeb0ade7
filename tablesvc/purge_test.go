package tablesvc_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/tablesvc"
)

// deleteSecret loads a row, with statistics and a rejected row that give it away, and deletes it.
func (w *world) deleteSecret(between func()) {
	tx, change := logtest.Begin(w.T, w.log, "secret")
	change.Files[0].Columns = []commitlog.ColumnStats{{FieldID: 1, Min: []byte("secret")}}
	logtest.Must(io.WriteString(logtest.Must(tx.Attach(w.Context(), "rejected")), "secret"))
	logtest.Check(w, tx.Commit(w.Context(), change))
	between()
	tx = logtest.Must(w.log.Edit(w.Context(), commitlog.EditOptions{Operation: commitlog.Delete}))
	emptied := logtest.Must(logtest.StageVersion(w.Context(), tx, change.Files[0]))
	logtest.Check(w, tx.Commit(w.Context(), commitlog.Change{Files: []commitlog.DataFile{emptied}, Scope: &commitlog.Scope{MinKey: []byte("secret")}}))
}

func (w *world) purge() (remaining string, copies []string) {
	named := logtest.Must(tablesvc.New(w.log, tablesvc.Options{}).Purge(w.Context(), "rejected"))
	for _, key := range logtest.Keys(w.T, w.store, "") {
		data, _, err := w.store.Get(w.Context(), key)
		if logtest.Check(w, err); bytes.Contains(data, []byte("secret")) || bytes.Contains(data, []byte("c2VjcmV0")) { // and in base64
			copies = append(copies, key)
		}
	}
	w.expectRows()
	return strings.Join(named, "\n"), copies
}

func TestPurgeLeavesNoCopy(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		w.deleteSecret(func() { w.commit(w.log, 3) })
		if remaining, copies := w.purge(); remaining != "" || len(copies) > 0 {
			w.Errorf("it named %q, and left %v", remaining, copies)
		}
	})
}

func TestPurgeNamesWhatKeepsACopy(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		var saved string
		var slow *commitlog.Tx
		w.deleteSecret(func() {
			saved = logtest.Must(w.log.Savepoint(w.Context(), ""))
			slow, _ = logtest.Begin(w.T, w.log, "slow")
		})
		if remaining, copies := w.purge(); !strings.Contains(remaining, saved) || !strings.Contains(remaining, slow.Instant()) || len(copies) == 0 {
			w.Errorf("it named %q, and left %v", remaining, copies)
		}
		logtest.Check(w, slow.Abort(w.Context()))
		logtest.Check(w, w.log.DeleteSavepoint(w.Context(), saved))
		if remaining, copies := w.purge(); remaining != "" || len(copies) > 0 {
			w.Errorf("it named %q, and left %v", remaining, copies)
		}
	})
}
