package commitlog

import (
	"context"
	"errors"
	"slices"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// ErrOvertaken means that another designated writer did the same work meanwhile. Nothing is harmed.
var ErrOvertaken = errors.New("another process is running the table's services")

// maxInstantsAtOnce bounds the metadata that one step of the services holds in memory.
const maxInstantsAtOnce = 4000

// Settlement is what Settle did.
type Settlement struct {
	Finished, Aborted int      // instants of dead writers
	Blocker           *Pending // the oldest instant that could not be settled
	More              bool     // a further call would settle more
}

// Settle fences off new instants at or below floor, recovers those of dead writers, and marks all
// up to the oldest pending one as settled, with their sources' progress in the checkpoint.
func (l *Log) Settle(ctx context.Context, floor string) (Settlement, error) {
	if err := l.Prepare(ctx); err != nil {
		return Settlement{}, err
	}
	return l.settle(ctx, floor)
}

func (l *Log) settle(ctx context.Context, floor string) (result Settlement, err error) {
	// Every instant at or below this floor that can still commit is in the listing that follows it.
	fenced, err := l.updateHead(ctx, func(head *Head) error { return raise(&head.Floor, floor) })
	if err != nil {
		return result, err
	}
	instants, err := l.TimelineAfter(ctx, fenced.Settled)
	if err != nil {
		return result, err
	}
	if err := l.adopt(ctx, instants); err != nil {
		return result, err
	}
	through := fenced.Floor
	instants = filter(instants, func(i Instant) bool { return i.Time <= through && i.Action != hudi.Savepoint })
	if err := l.recover(ctx, instants, &result); err != nil {
		return result, err
	}
	if result.Blocker != nil {
		through = justBefore(result.Blocker.Instant)
	}
	commits := filter(instants, func(i Instant) bool { return i.Time <= through && i.IsWrite() })
	if result.More = len(commits) > maxInstantsAtOnce; result.More {
		commits = commits[:maxInstantsAtOnce]
		through = commits[len(commits)-1].Time
	}
	if through <= fenced.Settled {
		return result, nil
	}
	return result, l.markSettled(ctx, fenced, through, commits)
}

// recover resolves the pending ones among instants, and marks those that turn out published.
func (l *Log) recover(ctx context.Context, instants []Instant, result *Settlement) error {
	var pending []*Instant
	for i := range instants {
		if !instants[i].Completed() {
			pending = append(pending, &instants[i])
		}
	}
	fates, writers := make([]fate, len(pending)), make([]Pending, len(pending))
	err := l.fanOut(len(pending), func(i int) (err error) {
		if instant := pending[i]; instant.Foreign {
			writers[i] = foreignWriter(*instant)
		} else {
			fates[i], writers[i], err = l.resolve(ctx, instant.Time)
		}
		return err
	})
	if err != nil {
		return err
	}
	for i, instant := range pending {
		switch fates[i] {
		case fateSettled:
			return ErrOvertaken
		case fatePending:
			if result.Blocker == nil {
				result.Blocker = &writers[i]
			}
		case fateCommitted:
			*instant = published(instant.Time)
			if writers[i].Dead {
				result.Finished++
			}
		case fateAborted:
			if writers[i].Dead {
				result.Aborted++
			}
		}
	}
	return nil
}

// markSettled raises settled from where the fence found it, adding commits to the checkpoint.
func (l *Log) markSettled(ctx context.Context, fenced *Head, through string, commits []Instant) error {
	checkpoint, err := l.nextCheckpoint(ctx, fenced, through, commits)
	if err != nil {
		return l.explainMissing(ctx, fenced, err)
	}
	_, err = l.updateHead(ctx, func(head *Head) error {
		// Had settled moved, archival could have taken commits from under the listing.
		if head.Settled != fenced.Settled {
			return ErrOvertaken
		}
		head.Settled, head.Checkpoint = through, checkpoint
		return nil
	})
	return err
}

func (l *Log) nextCheckpoint(ctx context.Context, fenced *Head, through string, commits []Instant) ([]run, error) {
	records, err := l.readRecords(ctx, filter(commits, func(i Instant) bool { return !i.Foreign }))
	if err != nil {
		return nil, err
	}
	if l.knownHead().Adopted > fenced.Settled { // the other engine may have archived commits of ours
		err := l.readArchive(ctx, func(r *record) error {
			if fenced.Settled < r.Time && r.Time <= through {
				records = append(records, r)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	var advances []advance
	for _, r := range records {
		if err := l.eachAdvance(ctx, r, func(a advance) { advances = append(advances, a) }); err != nil {
			return nil, err
		}
	}
	return l.extendCheckpoint(ctx, slices.Clone(fenced.Checkpoint), advances, through)
}

// explainMissing turns the absence of an object into ErrOvertaken if the services have moved on
// since the head was as given: they delete what they no longer need.
func (l *Log) explainMissing(ctx context.Context, since *Head, err error) error {
	if !errors.Is(err, storage.ErrNotFound) {
		return err
	}
	head, headErr := l.readHead(ctx)
	if headErr != nil {
		return headErr
	}
	if head.Settled != since.Settled || head.Archived != since.Archived {
		return ErrOvertaken
	}
	return err
}

// Sweep deletes what only unsettled instants need: outcomes, heartbeats and old checkpoints.
func (l *Log) Sweep(ctx context.Context) error {
	head := l.knownHead()
	folders := []string{outcomeFolder, hudi.HeartbeatFolder, progressFolder}
	return l.fanOut(len(folders), func(i int) error { return l.sweepFolder(ctx, head, folders[i], head.Settled) })
}

func (l *Log) sweepFolder(ctx context.Context, head *Head, folder, through string) error {
	var keys []string
	for object, err := range l.store.List(ctx, storage.ListOptions{Prefix: folder}) {
		if err != nil {
			return err
		}
		instant, ok := instantIn(object.Key)
		if ok && instant > through {
			break
		}
		// A run is named after the settled time that it was written for, so one that is not in this head never will be.
		if ok && !slices.ContainsFunc(head.Checkpoint, func(r run) bool { return r.key() == object.Key }) {
			keys = append(keys, object.Key)
		}
	}
	return l.delete(ctx, keys...)
}

// DropAbandoned discards the uploads of settled instants, as far as the store can list them.
func (l *Log) DropAbandoned(ctx context.Context) (int, error) {
	head := l.knownHead()
	var abandoned []storage.Ticket
	for ticket, err := range l.store.Staged(ctx) {
		if err != nil {
			return 0, err
		}
		if instant, ours := head.instantOfUpload(ticket.Key); ours && instant <= head.Settled {
			abandoned = append(abandoned, ticket)
		}
	}
	return len(abandoned), l.drop(ctx, abandoned)
}
