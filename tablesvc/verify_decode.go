package tablesvc

import (
	"cmp"
	"context"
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
const decodeWeight = 32 << 20

// decodeFiles reads every value that readers would, and returns what went wrong by path.
func (v *verifier) decodeFiles(ctx context.Context, budget *batch.Budget) (map[string]error, error) {
	damage := map[string]error{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(int(min(max(budget.Limit()/decodeWeight, 1), 8)))
	for _, file := range v.snapshot.Files {
		group.Go(func() error {
			rows, err := v.decode(ctx, file, budget)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				damage[file.Path] = err
			} else {
				v.result.Files++
				v.result.Rows += rows
				v.result.Bytes += file.Bytes
			}
			return ctx.Err()
		})
	}
	return damage, group.Wait()
}

func (v *verifier) decode(ctx context.Context, file commitlog.DataFile, budget *batch.Budget) (rows int64, err error) {
	reader, err := scan.New(v.store, []commitlog.DataFile{file}, scan.Options{
		Schema: cmp.Or(v.snapshot.Schema, arrow.NewSchema(nil, nil)), Columns: append(schema.MetaColumns[:], "*"), Budget: budget,
	})
	if err != nil {
		return 0, err
	}
	err = reader.Each(ctx, func(b batch.Batch) error {
		rows += int64(b.Rows())
		return nil
	})
	if written, known := v.before.written[file.Path]; err == nil && known && rows != written.Rows {
		err = fmt.Errorf("it has %d rows, but commit %s wrote %d", rows, written.Instant, written.Rows)
	}
	return rows, err
}
