package jobs

import (
	"cmp"
	"context"
	"slices"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"ingest"
)

// Each part is a commit, so there are only as many as it takes to keep all workers busy to the end,
// and to bound what a dead one has done in vain.
const (
	minParts     = 16
	partsPerSlot = 4
	maxPartFiles = 1000
	maxPartBytes = 1 << 30
	// minPartBytes of input are worth a part of their own however few files they are in.
	minPartBytes = 16 << 20
)

// cut returns the number of files in each part, in order.
func cut(sizes []int64, slots, filesPerJob int) (counts []int) {
	var total int64
	for _, size := range sizes {
		total += size
	}
	parts := max(minParts, partsPerSlot*slots)
	mostFiles := cmp.Or(filesPerJob, min((len(sizes)+parts-1)/parts, maxPartFiles))
	mostBytes := int64(maxPartBytes)
	if filesPerJob == 0 {
		mostBytes = min(max(total/int64(parts), minPartBytes), maxPartBytes)
	}
	var bytes int64
	for _, size := range sizes {
		if last := len(counts) - 1; last < 0 || counts[last] == mostFiles || bytes >= mostBytes {
			counts, bytes = append(counts, 0), 0
		}
		counts[len(counts)-1]++
		bytes += size
	}
	return counts
}

// split queues the parts of a job, unless it is not worth it.
func (q *Queue) split(ctx context.Context, job *river.Job[task], all ingest.Part) (parts int, err error) {
	workers, err := q.Workers(ctx)
	if err != nil {
		return 0, err
	}
	slots := 0
	for _, worker := range workers {
		if slices.Contains(worker.Types, job.Kind) {
			slots += worker.Slots
		}
	}
	sizes := make([]int64, len(all.Files))
	for i, file := range all.Files {
		if sizes[i] = file.Size; isUnstorable(file.Name) {
			return 0, nil
		}
	}
	counts := cut(sizes, slots, job.Args.FilesPerJob)
	if len(counts) < 2 {
		return 0, nil
	}
	part := job.Args
	if part.Load != nil {
		part.Load = new(*part.Load)
		part.Load.Sources = nil
	}
	var rows []river.InsertManyParams
	for _, count := range counts {
		var waiting report
		for _, size := range sizes[:count] {
			waiting.TotalBytes += size
		}
		part.Part = &ingest.Part{Step: all.Step, Files: all.Files[:count], Founded: all.Founded, Columns: all.Columns}
		rows = append(rows, part.row(metadata{Parent: job.ID, Schedule: metadataOf(job.JobRow).Schedule, Output: waiting}))
		all.Files, sizes = all.Files[count:], sizes[count:]
	}
	return len(rows), q.transact(ctx, job.ID, func(tx riverdriver.ExecutorTx) error {
		cancelled, err := tx.JobGetCancelRequested(ctx, &riverdriver.JobGetCancelRequestedParams{ID: []int64{job.ID}})
		if err != nil {
			return err
		} else if len(cancelled) > 0 {
			return rivertype.ErrJobCancelledRemotely
		}
		if done, err := isSplit(ctx, tx, job.ID); err != nil || done {
			return err
		}
		return q.insert(ctx, tx, rows)
	})
}

func isSplit(ctx context.Context, exec riverdriver.Executor, id int64) (found bool, err error) {
	err = exec.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM river_job WHERE `+parentOf+` = $1)`, idText(id)).Scan(&found)
	return found, err
}
