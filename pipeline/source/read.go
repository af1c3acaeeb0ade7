package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/detect"
	"ingest/internal/stack"
	"ingest/pipeline"
)

const (
	// opensAhead files are opened while earlier ones are read, which hides the cost of small files.
	opensAhead = 8
	// Of a group of at least longGroup files, half are left when the next group is asked for.
	longGroup = 100
)

// Reading is one pass over some files, as a step of a pipeline.
type Reading struct {
	Format format.Options
	Schema *arrow.Schema
	// IgnoreUnknown leaves out the columns that Schema lacks. Otherwise one is an error.
	IgnoreUnknown bool
	// Next returns the next files to read, or none at the end. It is called only when
	// earlier ones are running out, so it may claim files for this process.
	Next func(context.Context) ([]*File, error)
	// MayWiden reports whether a value of a file that Schema cannot hold should end the pass
	// with a *MisfitError. Otherwise it is a bad row.
	MayWiden func(*File) bool
	// Advance is told of every chunk, and Done of every file that was read to its end.
	Advance func(bytes, rows int64)
	Done    func(*File, Tally)
	// Refuse is offered a file that cannot be opened or has an unknown column. If it takes it, the
	// pass goes on to find more. Other faults of a file end the pass with a *FileError.
	Refuse func(*File, error) bool
}

// Tally sums up one file.
type Tally struct {
	// Rows counts the bad rows too.
	Rows int64
	// Missing names the columns of the schema that the file lacks.
	Missing []string
}

// MisfitError means that the rows of File need a wider schema.
type MisfitError struct {
	File *File
	Err  error
}

func (e *MisfitError) Error() string { return e.Err.Error() }
func (e *MisfitError) Unwrap() error { return e.Err }

// Plan reads the files in order, each on every core.
func (r Reading) Plan() *pipeline.Plan {
	p := &pass{Reading: r}
	return &pipeline.Plan{Schema: r.Schema, Run: p.run, Close: p.close}
}

// pass is the state of a Reading. Only the holder of the step's turn touches it.
type pass struct {
	Reading
	waiting []*File
	opened  []*fileReader // the first is being read
	askAt   int           // the number of waiting files at which to ask for more
	asked   chan nextFiles
}

type nextFiles struct {
	files []*File
	err   error
}

// fileReader is closed by the last of its holders: the pass, and each chunk.
type fileReader struct {
	file    *File
	ready   chan struct{}
	err     error
	data    *openFile
	reader  format.Reader
	missing []string
	rows    atomic.Int64
	holders atomic.Int32
	failed  atomic.Bool
	refused atomic.Bool
}

func (p *pass) run(ctx context.Context, port *pipeline.Port) error {
	var scratch format.Scratch
	defer scratch.Release()
	for {
		var from *fileReader
		var chunk format.Chunk
		err := port.Take(func() (err error) {
			from, chunk, err = p.nextChunk(ctx)
			return err
		})
		if err != nil {
			return err
		}
		var rows int64
		var emitErr error
		err = chunk.Decode(ctx, &scratch, func(b batch.Batch) error {
			rows += b.Record.NumRows()
			emitErr = port.Emit(b)
			return emitErr
		})
		if emitErr == nil && ctx.Err() == nil {
			err = from.file.blame(err)
		}
		from.rows.Add(rows)
		p.Advance(chunk.Bytes(), rows)
		if err := p.release(from, err); err != nil {
			return err
		}
	}
}

func (p *pass) nextChunk(ctx context.Context) (*fileReader, format.Chunk, error) {
	for {
		if err := p.openAhead(ctx); err != nil {
			return nil, nil, err
		}
		from := p.opened[0]
		<-from.ready
		err := from.err
		if err == nil && !from.refused.Load() {
			var chunk format.Chunk
			if chunk, err = from.reader.Next(ctx); err == nil {
				from.holders.Add(1)
				return from, chunk, nil
			}
			if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file cut short.
				err = nil
			}
		}
		if p.opened = p.opened[1:]; ctx.Err() == nil {
			err = from.file.blame(err)
		}
		if err := p.release(from, err); err != nil {
			return nil, nil, err
		}
	}
}

// openAhead leaves at least one file in p.opened, or returns io.EOF.
func (p *pass) openAhead(ctx context.Context) error {
	if len(p.waiting) < p.askAt {
		asked := make(chan nextFiles, 1)
		p.asked, p.askAt = asked, 0
		go func() {
			files, err := p.Next(ctx)
			asked <- nextFiles{files, err}
		}()
	}
	if len(p.opened)+len(p.waiting) == 0 {
		var next nextFiles
		if p.asked != nil {
			next = <-p.asked
		} else {
			next.files, next.err = p.Next(ctx)
		}
		if p.asked = nil; next.err != nil || len(next.files) == 0 {
			return cmp.Or(next.err, io.EOF)
		}
		if p.waiting = next.files; len(p.waiting) >= longGroup {
			p.askAt = len(p.waiting) / 2
		}
	}
	for ; len(p.waiting) > 0 && len(p.opened) < opensAhead; p.waiting = p.waiting[1:] {
		next := &fileReader{file: p.waiting[0], ready: make(chan struct{})}
		next.holders.Store(1)
		p.opened = append(p.opened, next)
		go func() {
			stack.Grow()
			next.err = p.open(ctx, next)
			close(next.ready)
		}()
	}
	return nil
}

func (p *pass) open(ctx context.Context, f *fileReader) (err error) {
	opts := p.Format
	opts.Reject = func(bad *batch.BadRowError) error {
		if bad.Misfit && p.MayWiden(f.file) {
			return bad
		}
		f.rows.Add(1)
		return p.Format.Reject.Row(bad)
	}
	if f.data, f.reader, err = openReader(ctx, f.file, opts); err != nil {
		return err
	}
	for _, bad := range f.file.Bad {
		if err := opts.Reject(bad); err != nil {
			return err
		}
	}
	f.missing, err = f.reader.Start(p.Schema, p.IgnoreUnknown)
	return err
}

func openReader(ctx context.Context, file *File, opts format.Options) (*openFile, format.Reader, error) {
	opts.Format, opts.OneRowPerLine = cmp.Or(file.Format, opts.Format), file.Records
	data, err := file.open(ctx, opts.Budget)
	if err != nil {
		return nil, nil, err
	}
	reader, err := detect.Open(ctx, data.input(), opts)
	if err != nil {
		return nil, nil, errors.Join(err, data.Close())
	}
	return data, reader, nil
}

// release gives up a hold on f after work that ended with err, and returns the error of the pass.
func (p *pass) release(f *fileReader, err error) error {
	if err != nil {
		f.failed.Store(true)
	}
	if isMisfit(err, f.file) && p.MayWiden(f.file) {
		err = &MisfitError{File: f.file, Err: err}
	} else if _, own := errors.AsType[*FileError](err); own && (f.err != nil || isMisfit(err, f.file)) && p.Refuse(f.file, err) {
		f.refused.Store(true)
		err = nil
	}
	if f.holders.Add(-1) > 0 || f.reader == nil {
		return err
	}
	// Where rows name their own columns, only the end shows which never came.
	if late, ok := f.reader.(interface{ Missing() []string }); ok {
		f.missing = append(f.missing, late.Missing()...)
	}
	if f.file.Records {
		f.missing = f.file.Absent
	}
	err = errors.Join(err, f.reader.Close())
	if err == nil && !f.failed.Load() {
		if err = f.file.blame(f.data.hashRest()); err == nil {
			p.Done(f.file, Tally{Rows: f.rows.Load(), Missing: f.missing})
		}
	}
	return errors.Join(err, f.data.Close())
}

func isMisfit(err error, file *File) bool {
	var unknown *format.UnknownColumnError
	var bad *batch.BadRowError
	return errors.As(err, &unknown) || errors.As(err, &bad) && bad.Misfit && bad.Origin == &file.Origin
}

func (p *pass) close() (err error) {
	if p.asked != nil {
		<-p.asked
	}
	for _, f := range p.opened {
		<-f.ready
		f.failed.Store(true)
		err = errors.Join(err, p.release(f, nil))
	}
	return err
}
