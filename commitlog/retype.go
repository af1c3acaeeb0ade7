package commitlog

import (
	"context"
	"time"
)

// retype is the head's note that an instant is about to give the table a schema that does not hold
// the present one. No file of the old schema may be committed beside it.
type retype struct {
	Instant    string `json:"instant"`
	AvroSchema string `json:"schema"`
}

// proposeRetype marks the head, then lists. An instant that begins meanwhile either sees the mark
// and waits, or is seen and aborted. It returns the schema for the commit to carry.
func (tx *Tx) proposeRetype(ctx context.Context) (string, error) {
	next := *tx.head
	if err := next.setSchema(tx.schema); err != nil {
		return "", err
	}
	mark := retype{tx.time, next.AvroSchema}
	_, err := tx.log.updateHead(ctx, func(head *Head) error {
		if head.AvroSchema != tx.head.AvroSchema || head.Retype != (retype{}) && head.Retype != mark {
			return ErrConflict
		}
		head.Retype = mark
		return nil
	})
	if err != nil {
		return "", err
	}
	unseen, head, err := tx.unseen(ctx, tx.edit.snapshot)
	if err != nil {
		return "", err
	}
	if head.Archived > tx.edit.snapshot.complete || len(filter(unseen, Instant.Completed)) > 0 {
		return "", ErrConflict
	}
	ours := filter(unseen, func(i Instant) bool { return !i.Foreign })
	return mark.AvroSchema, tx.log.fanOut(len(ours), func(i int) error { return tx.prevailOver(ctx, ours[i].Time) })
}

// endRetype takes the mark off the head, if its instant has ended, and brings the schema in line.
func (l *Log) endRetype(ctx context.Context) error {
	mark := l.knownHead().Retype
	if mark == (retype{}) {
		return nil
	}
	fate, _, err := l.resolve(ctx, mark.Instant)
	if err != nil || fate == fatePending {
		return err
	}
	if fate == fateSettled {
		if r, err := l.findSettled(ctx, mark.Instant); err != nil {
			return err
		} else if r != nil {
			fate = fateCommitted
		}
	}
	_, err = l.updateHead(ctx, func(head *Head) error {
		if head.Retype != mark {
			return errNoChange
		}
		if head.Retype = (retype{}); fate == fateCommitted {
			head.AvroSchema, head.SchemaHidden = mark.AvroSchema, false
		}
		return nil
	})
	return err
}

// awaitRetype waits out a change of type, which is marked only for the few requests that commit it.
func (l *Log) awaitRetype(ctx context.Context) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := l.endRetype(ctx); err != nil || l.knownHead().Retype == (retype{}) {
			return err
		}
		if err := l.opts.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
