package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"ingest"
)

// reportLoad prints what a load did, and returns its error. A failed load prints only if it made commits.
func (a *app) reportLoad(result ingest.TableResult, took time.Duration, failure error) error {
	if failure != nil && len(result.Commits) == 0 {
		return failure
	}
	a.noteLoad(result)
	timed := struct {
		ingest.TableResult
		Seconds float64 `json:"seconds"`
	}{result, took.Seconds()}
	return errors.Join(failure, a.print(timed, func(text io.Writer) { _, _ = fmt.Fprintln(text, summary(result, took)) }))
}

func (a *app) noteLoad(result ingest.TableResult) {
	if len(result.MissingColumns) > 0 {
		a.notef("note: some input lacks these columns, which are null in the rows that it adds: %s", strings.Join(result.MissingColumns, ", "))
	}
	if result.RejectedRows > 0 {
		a.notef("note: see the quarantined rows with: ingest cat %s --rejected", result.Table)
	}
}

func summary(result ingest.TableResult, took time.Duration) string {
	line := "loaded " + counted(result.Rows, "row")
	if result.FilesLoaded > 0 {
		line += " from " + counted(result.FilesLoaded, "file")
	}
	line += fmt.Sprintf(" into %s in %.2fs", result.Table, took.Seconds())
	if len(result.Commits) > 0 {
		line += fmt.Sprintf(" (%s, %s)", counted(len(result.Commits), "commit"), sized(result.Bytes))
	}
	if result.UpdatedRows > 0 {
		line += "; updated " + counted(result.UpdatedRows, "row")
	}
	if result.DeletedRows > 0 {
		line += "; deleted " + counted(result.DeletedRows, "row")
	}
	if result.IgnoredRows > 0 {
		line += fmt.Sprintf("; ignored %s with a later state", counted(result.IgnoredRows, "row"))
	}
	if result.FilesSkipped > 0 {
		line += fmt.Sprintf("; skipped %s already loaded or empty", counted(result.FilesSkipped, "file"))
	}
	if result.RejectedRows > 0 {
		line += "; quarantined " + counted(result.RejectedRows, "bad row")
	}
	return line
}
