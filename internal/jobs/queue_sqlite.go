package jobs

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // the driver
)

// sqliteOptions makes a transaction take the write lock as it begins: two that both
// read first could not both go on to write.
const sqliteOptions = "_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)"

func openSQLite(ctx context.Context, path string) (_ *Queue, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("queue %s: %w", path, err)
		}
	}()
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: sqliteOptions}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // as River's driver advises
	return newQueue(ctx, riversqlite.New(db), db, dialect{
		now:     `CAST(unixepoch('subsec') * 1000 AS bigint)`,
		serial:  "integer PRIMARY KEY AUTOINCREMENT",
		lock:    func(context.Context, riverdriver.ExecutorTx, int64) error { return nil }, // all take turns
		alone:   func(_ context.Context, change func() error) error { return aloneWithFile(path, change) },
		release: func() {},
	})
}

// aloneWithFile locks the folder, not the file: closing a descriptor of that would drop SQLite's own locks.
func aloneWithFile(path string, change func() error) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close() //nolint:errcheck // only locked
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	// Whoever can write to the file can submit jobs, so it is the user's alone.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // nothing was written
	} else if !os.IsExist(err) {
		return err
	}
	return change()
}
