package source

import (
	"context"
	"errors"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

// sampledFiles is how many files, spread over the input, a first guess at the types looks at.
const sampledFiles = 4

// Columns works out the schema of some files: from samples at first, and from whole files
// once a value has not fitted. A load is thus replayed at most twice for its types.
type Columns struct {
	opts      format.Options
	inference *infer.Inference
	sampled   bool
	whole     map[*File]bool
}

// NewColumns starts with no knowledge but the types in opts.Declared.
func NewColumns(opts format.Options) *Columns {
	return &Columns{opts: opts, inference: infer.New(opts.Declared), whole: map[*File]bool{}}
}

// Sample looks at the start of a few files, the first time that it is called.
// Processes given the same files reach the same guess.
func (c *Columns) Sample(ctx context.Context, files []*File) error {
	if c.sampled {
		return nil
	}
	c.sampled = true
	count := min(len(files), sampledFiles)
	for i := range count {
		if err := c.observe(ctx, files[i*(len(files)-1)/max(count-1, 1)], false); err != nil {
			return err
		}
	}
	return nil
}

// Widen takes in every value of a file that did not fit. From the second such file on,
// it takes in all of the files still to be read too.
func (c *Columns) Widen(ctx context.Context, misfit *File, unread []*File) error {
	files := []*File{misfit}
	if len(c.whole) > 0 {
		files = append(files, unread...)
	}
	return c.Study(ctx, files)
}

// Study takes in every value of the files.
func (c *Columns) Study(ctx context.Context, files []*File) error {
	for _, file := range files {
		if c.whole[file] {
			continue
		}
		if err := c.observe(ctx, file, true); err != nil {
			return err
		}
		c.whole[file] = true
	}
	return nil
}

// MayWiden reports whether file has values that Schema has not taken into account.
func (c *Columns) MayWiden(file *File) bool { return !c.whole[file] }

// Schema returns the known columns, widened in place where the values seen need it, then the
// others seen, then the declared ones that no file has shown yet. known may be nil.
func (c *Columns) Schema(known *arrow.Schema) *arrow.Schema {
	columns := c.inference.Schema()
	if known != nil {
		columns = c.inference.Evolve(known)
	}
	if c.opts.Declared == nil {
		return columns
	}
	return schema.Evolve(columns, c.opts.Declared)
}

// Unseen names the declared columns that none of the files seen has.
func (c *Columns) Unseen() (names []string) {
	if c.opts.Declared == nil {
		return nil
	}
	declared := schema.OriginalNames(c.opts.Declared.Fields())
	for i, at := range schema.Match(c.inference.Schema().Fields(), declared) {
		if at < 0 {
			names = append(names, declared[i])
		}
	}
	return names
}

func (c *Columns) observe(ctx context.Context, file *File, whole bool) error {
	data, reader, err := openReader(ctx, file, c.opts)
	if err != nil {
		return file.blame(err)
	}
	return file.blame(errors.Join(reader.Observe(ctx, c.inference, whole), reader.Close(), data.Close()))
}
