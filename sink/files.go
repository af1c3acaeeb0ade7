package sink

import (
	"errors"
	"fmt"
	"path"
	"strconv"

	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/format/parquetwrite"
	"ingest/internal/storage"
)

// A commit carries statistics for so many columns of each file, so that it stays small. Footers have them all.
const (
	statisticsColumns = 32
	statisticsBytes   = 64
)

// The places of the meta columns in a file.
const (
	commitTimeColumn = iota
	commitSeqnoColumn
	recordKeyColumn
	partitionPathColumn
	fileNameColumn
)

// files stores the row groups of one partition, starting a new file whenever one is full.
type files struct {
	writer    *Writer
	partition *partition
	done      []commitlog.DataFile
	keyPages  int64 // used so far

	open   commitlog.DataFile
	upload storage.Upload // nil between files
	file   *parquetwrite.File
	// sealing makes the last of done durable, which would otherwise hold up the rows of the next.
	sealing errgroup.Group
}

func (f *files) write(group *parquetwrite.Group) error {
	opts := &f.writer.opts
	if !opts.Identified {
		if err := f.identifyRows(group); err != nil {
			return err
		}
	}
	if f.upload != nil && !f.isOnlyFile() && f.file.Size()+group.Bytes() > opts.FileBytes {
		if err := f.end(); err != nil {
			return err
		}
	}
	if f.upload == nil {
		if err := f.start(); err != nil {
			return err
		}
	}
	if err := group.SetConstant(fileNameColumn, path.Base(f.open.Path)); err != nil {
		return err
	}
	return f.failure(f.file.Write(group))
}

// identifyRows fills the meta columns that a row keeps for life.
func (f *files) identifyRows(group *parquetwrite.Group) error {
	instant, firstPage := f.writer.opts.Instant, f.keyPages
	f.keyPages += int64(group.Rows()+parquetwrite.CounterPage-1) / parquetwrite.CounterPage
	return errors.Join(
		group.SetConstant(commitTimeColumn, instant),
		group.SetByTag(commitSeqnoColumn, func(source int32) string { return Seqno(instant, source) }),
		group.SetCounter(recordKeyColumn, instant+"_"+strconv.Itoa(int(f.partition.id))+"_", firstPage),
		group.SetConstant(partitionPathColumn, f.partition.folder),
	)
}

func (f *files) isOnlyFile() bool {
	rewrite := f.writer.opts.Rewrite
	return rewrite != nil && rewrite.FileID != ""
}

func (f *files) start() error {
	opts, folder := &f.writer.opts, f.partition.folder
	place := folder
	if opts.Rewrite != nil {
		place += "/" + opts.Rewrite.ID
	}
	id := hudi.NewFileID(opts.Instant, place, len(f.done))
	if f.isOnlyFile() {
		id = opts.Rewrite.FileID
	}
	f.open = commitlog.DataFile{Partition: folder, FileID: id, Path: hudi.BaseFilePath(folder, id, opts.Instant), Instant: opts.Instant}
	upload, err := opts.Stage(f.writer.ctx, f.open.Path)
	if err != nil {
		return f.failure(err)
	}
	f.upload, f.file = upload, f.writer.encoder.NewFile(upload)
	return nil
}

// finish returns once every file is complete and durable.
func (f *files) finish() error {
	if f.upload != nil {
		if err := f.end(); err != nil {
			return err
		}
	}
	return f.sealing.Wait()
}

// end completes the open file.
func (f *files) end() error {
	if err := f.sealing.Wait(); err != nil {
		return err
	}
	if err := f.file.Close(); err != nil {
		return f.failure(err)
	}
	f.open.Bytes, f.open.Rows = f.file.Size(), f.file.Rows()
	for _, column := range f.file.Statistics(statisticsColumns, statisticsBytes) {
		f.open.Columns = append(f.open.Columns, commitlog.ColumnStats(column))
	}
	if len(f.writer.opts.Key) > 0 {
		keys := f.file.LeafStatistics(recordKeyColumn, statisticsBytes)
		keys.FieldID = RecordKeyField
		f.open.Columns = append(f.open.Columns, commitlog.ColumnStats(keys))
	}
	f.done = append(f.done, f.open)
	done, upload := &f.done[len(f.done)-1], f.upload
	f.upload, f.file = nil, nil
	f.sealing.Go(func() (err error) {
		if done.Ticket, err = upload.Finish(); err != nil {
			_ = upload.Abort() // table services remove what this leaves
			return fmt.Errorf("write %s: %w", done.Path, err)
		}
		return nil
	})
	return nil
}

func (f *files) abort() {
	_ = f.sealing.Wait() // its ticket is the stager's to drop
	if f.upload != nil {
		_ = f.upload.Abort() // table services remove what this leaves
		f.upload = nil
	}
}

func (f *files) failure(err error) error {
	if err != nil {
		return fmt.Errorf("write %s: %w", f.open.Path, err)
	}
	return nil
}
