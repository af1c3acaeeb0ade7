package commitlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/schema"
)

// takeOver gives a head to a table that another engine created.
func (l *Log) takeOver(ctx context.Context) error {
	if l.owned() {
		return nil
	}
	head, err := l.headForTakeOver(ctx)
	if err != nil {
		return err
	}
	if err := l.probeSwap(ctx); err != nil {
		return err
	}
	if err := l.guardProperties(ctx); err != nil {
		return err
	}
	if err := l.ensure(ctx, headKey, plainjson.Encode(head)); err != nil {
		return err
	}
	_, err = l.readHead(ctx)
	return err
}

func (l *Log) guardProperties(ctx context.Context) error {
	properties, _, err := l.store.Get(ctx, hudi.PropertiesKey)
	guarded := hudi.WithGuards(properties)
	if err != nil || bytes.Equal(guarded, properties) {
		return err
	}
	// On a local disk Hadoop keeps a checksum beside each file, and refuses a file that does not match it.
	const checksumKey = hudi.MetaFolder + ".hoodie.properties.crc"
	stale, err := l.exists(ctx, checksumKey)
	if stale {
		err = l.store.Delete(ctx, checksumKey)
	}
	if err != nil {
		return err
	}
	return l.store.Put(ctx, hudi.PropertiesKey, guarded)
}

func (l *Log) headForTakeOver(ctx context.Context) (*Head, error) {
	timeline, err := l.Timeline(ctx)
	if err != nil {
		return nil, err
	}
	// From now on Spark too names instants in UTC, and they must not fall behind those it has.
	if n := len(timeline); n > 0 && !l.properties.UTC && timeline[n-1].Time > hudi.InstantAt(l.store.Now().Add(time.Minute)) {
		return nil, fmt.Errorf("%s: %w yet: its instants are in local time, and the newest, %s, lies ahead of UTC; try again once UTC has passed it",
			l.store.URL(), ErrReadOnly, timeline[n-1].Time)
	}
	definition := Definition{Name: l.Name(), Partitions: l.Partitions(), Key: l.Key(), OrderBy: l.OrderBy()}
	text := l.properties.CreateSchema
	if _, from, err := l.newestSchema(ctx, filter(timeline, Instant.IsCommit)); err != nil {
		return nil, err
	} else if from != nil {
		text = avroSchemaIn(from)
	}
	if strings.Contains(text, `timestamp-millis"`) || strings.Contains(text, `"type":"enum"`) {
		return nil, l.readOnly("it has a column of enums or of millisecond timestamps, which ingest does not write")
	}
	if text != "" {
		if definition.Schema, err = hudi.ArrowSchema(text); err != nil {
			return nil, err
		}
	}
	head, err := l.firstHead(definition)
	if err != nil {
		return nil, l.readOnly(err.Error())
	}
	head.TakenOver = true
	return head, nil
}

// newestForeign returns the newest commit of another engine that the head has not taken in.
func newestForeign(head *Head, instants []Instant) (Instant, bool) {
	for _, instant := range slices.Backward(instants) {
		if instant.isForeignWrite() && instant.Time > head.Adopted {
			return instant, true
		}
	}
	return Instant{}, false
}

// takeBack settles what another engine has committed since ingest last wrote.
func (l *Log) takeBack(ctx context.Context) error {
	head := l.knownHead()
	instants, err := l.TimelineAfter(ctx, head.Settled)
	if newest, found := newestForeign(head, instants); found {
		if _, err = l.settle(ctx, newest.Time); errors.Is(err, ErrOvertaken) {
			return nil
		}
	}
	return err
}

// adopt takes the schema of another engine's commits into the head, and keeps new instants above them.
func (l *Log) adopt(ctx context.Context, instants []Instant) error {
	newest, found := newestForeign(l.knownHead(), instants)
	if !found {
		return nil
	}
	theirs, _, err := l.newestSchema(ctx, filter(instants, Instant.isForeignWrite))
	if err != nil {
		return err
	}
	_, err = l.updateHead(ctx, func(head *Head) error {
		if err := raise(&head.Adopted, newest.Time); err != nil {
			return err
		}
		head.Floor = max(head.Floor, newest.Time)
		merged, err := mergeForeign(head.schema, theirs)
		if err != nil {
			return fmt.Errorf("%s: %w: commit %s of another engine changed its schema: %w", l.store.URL(), ErrReadOnly, newest.Time, err)
		} else if holds(head.schema, merged) {
			return nil
		}
		head.SchemaHidden = true
		return head.setSchema(merged)
	})
	return err
}

// mergeForeign returns our schema, with its ids and original names, and what another engine added.
func mergeForeign(ours, theirs *arrow.Schema) (*arrow.Schema, error) {
	switch {
	case theirs == nil:
		return ours, nil
	case ours == nil:
		return schema.AssignIDs(theirs), nil
	}
	return schema.Merge(ours, theirs)
}
