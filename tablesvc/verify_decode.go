package tablesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/scan"
	"ingest/internal/schema"
)

// decodeWeight is the memory set aside for each file being decoded.
const decodeWeight = 64 << 20

// decoder reads every value that readers would.
type decoder struct {
	*verifier
	budget *batch.Budget

	mu     sync.Mutex
	keys   *keyCheck // nil if the table has no key
	keyErr error     // is no fault of the file being read
	damage map[string]error
}

// decodeFiles reports duplicate keys, and returns what went wrong with each file.
func (v *verifier) decodeFiles(ctx context.Context, budget *batch.Budget, spill *batch.SpillDir) (map[string]error, error) {
	d := &decoder{verifier: v, budget: budget, keys: v.newKeyCheck(budget, spill), damage: map[string]error{}}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(int(min(max(budget.Limit()/decodeWeight, 1), 8)))
	for _, file := range v.snapshot.Files {
		group.Go(func() error { return d.check(groupCtx, file) })
	}
	err := group.Wait()
	if d.keys == nil {
		return d.damage, err
	}
	if err == nil {
		var faults []Fault
		faults, err = d.keys.duplicates(ctx)
		v.result.Faults = append(v.result.Faults, faults...)
	}
	return d.damage, errors.Join(err, d.keys.sorter.Close())
}

func (d *decoder) check(ctx context.Context, file commitlog.DataFile) error {
	rows, err := d.decode(ctx, file)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.damage[file.Path] = err
	} else {
		d.result.Files++
		d.result.Rows += rows
		d.result.Bytes += file.Bytes
	}
	return cmp.Or(d.keyErr, ctx.Err())
}

func (d *decoder) decode(ctx context.Context, file commitlog.DataFile) (rows int64, err error) {
	reader, err := scan.New(d.store, []commitlog.DataFile{file}, scan.Options{
		Schema: cmp.Or(d.snapshot.Schema, arrow.NewSchema(nil, nil)), Columns: append(schema.MetaColumns[:], "*"), Budget: d.budget,
	})
	if err != nil {
		return 0, err
	}
	err = reader.Each(ctx, func(b batch.Batch) error {
		rows += int64(b.Rows())
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.keys != nil && d.keyErr == nil {
			d.keyErr = d.keys.add(ctx, b)
		}
		return d.keyErr
	})
	if written, known := d.before.written[file.Path]; err == nil && known && rows != written.Rows {
		err = fmt.Errorf("it has %d rows, but commit %s wrote %d", rows, written.Instant, written.Rows)
	}
	return rows, err
}
