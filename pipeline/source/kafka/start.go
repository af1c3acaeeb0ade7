package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest/pipeline/source"
)

// lostError means that the table's position is not in the topic. No retry ends it.
type lostError struct{ error }

func lostf(format string, args ...any) error {
	return lostError{fmt.Errorf(format+"; to go on with the records that it has, start again with --skip-lost", args...)}
}

// describe asks the brokers, not the client's cache, for the topics.
func (c *Consumer) describe(ctx context.Context) (kadm.TopicDetails, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, err := c.admin.ListTopics(ctx, c.topics...)
	if err != nil {
		return nil, fmt.Errorf("cannot use Kafka at %s: %w; check the address, --tls and --sasl", c.URLs[0], err)
	}
	for _, name := range c.topics {
		switch topic := topics[name]; {
		case topic.Topic == "" || errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			return nil, lostError{fmt.Errorf("there is no topic %q at %s", name, c.URLs[0])}
		case topic.Err != nil:
			return nil, fmt.Errorf("topic %q: %w", name, topic.Err)
		}
	}
	return topics, nil
}

// newTopicPatience is how long brokers get to learn of a topic that has only just been created.
const newTopicPatience = 3 * time.Second

func (c *Consumer) awaitTopics(ctx context.Context) (kadm.TopicDetails, error) {
	for deadline := time.Now().Add(newTopicPatience); ; time.Sleep(100 * time.Millisecond) {
		topics, err := c.describe(ctx)
		if notYet := errors.As(err, new(lostError)) || errors.Is(err, kerr.LeaderNotAvailable); !notYet || time.Now().After(deadline) {
			return topics, err
		}
	}
}

// checkTopics stops a load whose topic was deleted or made anew under it.
func (c *Consumer) checkTopics(ctx context.Context) error {
	topics, err := c.describe(ctx)
	for name, topic := range topics {
		if topic.ID != c.described[name].ID {
			return lostf("topic %q was deleted and created again", name)
		}
	}
	return err
}

// bounds is what the brokers hold of each partition, and where one that is not loaded starts.
type bounds struct{ first, end, start kadm.ListedOffsets }

func (c *Consumer) readBounds(ctx context.Context) (b bounds, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if b.first, err = c.admin.ListStartOffsets(ctx, c.topics...); err != nil {
		return b, err
	}
	if b.end, err = c.admin.ListEndOffsets(ctx, c.topics...); err != nil {
		return b, err
	}
	if b.start = c.latest; c.Start != Earliest && c.Start != Latest {
		at, _ := time.Parse(time.RFC3339, c.Start) // it was validated
		b.start, err = c.admin.ListOffsetsAfterMilli(ctx, at.UnixMilli(), c.topics...)
	}
	return b, cmp.Or(err, b.first.Error(), b.end.Error(), b.start.Error())
}

// pinLatest makes "latest" mean one offset for all who read a partition, now and after a restart.
// Until a table has some of it, only the group can remember that.
func (c *Consumer) pinLatest(ctx context.Context, places []place, start kadm.ListedOffsets) (map[place]int64, error) {
	pinned, fresh := map[place]int64{}, map[place]int64{}
	if c.Start != Latest || c.Group == "" {
		return pinned, nil
	}
	stored, err := c.admin.FetchOffsets(ctx, c.Group)
	if err != nil {
		return nil, err
	}
	for _, at := range places {
		if offset, ok := stored.Lookup(at.topic, at.partition); ok && offset.Err == nil && offset.At >= 0 {
			pinned[at] = offset.At
		} else if offset, ok := start.Lookup(at.topic, at.partition); ok {
			fresh[at] = offset.Offset
		}
	}
	c.group.record(fresh)
	return pinned, nil
}

// begin starts reading partitions where the table that is furthest behind stands.
func (c *Consumer) begin(ctx context.Context, places []place, owned map[place]int) error {
	keys := make([]string, len(places))
	for i, at := range places {
		keys[i] = at.key()
	}
	positions, err := c.Positions(ctx, keys)
	if err != nil {
		return err
	}
	b, err := c.readBounds(ctx)
	if err != nil {
		return err
	}
	pinned, err := c.pinLatest(ctx, places, b.start)
	if err != nil {
		return err
	}
	for i, at := range places {
		first, known := b.first.Lookup(at.topic, at.partition)
		end, _ := b.end.Lookup(at.topic, at.partition)
		if !known {
			return fmt.Errorf("%s: the brokers do not list it yet", at.key())
		}
		start, _ := b.start.Lookup(at.topic, at.partition)
		if offset, ok := pinned[at]; ok && offset <= end.Offset {
			start.Offset = offset
		}
		p := &partition{place: at, grant: owned[at], log: c.described[at.topic].ID, end: end.Offset, reassigned: c.began[at] != owned[at]}
		if err := c.position(p, positions[i], first.Offset, max(first.Offset, start.Offset)); err != nil {
			return err
		}
		c.reading[at], c.began[at] = p, owned[at]
		c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{at.topic: {at.partition: kgo.NewOffset().At(p.next).WithEpoch(-1)}})
	}
	return nil
}

// position sets where a partition is read from, and where it must pause for a table that is further on.
func (c *Consumer) position(p *partition, tables []source.Position, first, start int64) error {
	// A position in another log, or in none, is behind all in this one.
	progress := func(at source.Position) int64 {
		if at.Log != p.log || at == (source.Position{}) || at.Next > p.end {
			return -1
		}
		return at.Next
	}
	p.from = slices.MinFunc(tables, func(a, b source.Position) int { return cmp.Compare(progress(a), progress(b)) })
	var lost error
	switch p.next = max(p.from.Next, first); {
	case p.from == source.Position{}:
		p.next = start
	case p.from.Log != p.log:
		p.next, lost = first, lostf("topic %q is not the one that the table was loaded from: it was created again, or is in another cluster (use --id for that)", p.topic)
	case p.from.Next > p.end:
		p.next, lost = first, lostf("%s ends at offset %d, but the table has it up to %d: its log was cut or created again", p.key(), p.end, p.from.Next)
	case p.from.Next < first:
		lost = lostf("%s has lost offsets %d to %d, which were never loaded, to its retention", p.key(), p.from.Next, first-1)
	}
	if lost != nil && !c.SkipLost {
		return lost
	} else if lost != nil {
		c.Logger.Warn("skipping what Kafka no longer has", "partition", p.key(), "table_offset", p.from.Next, "resuming_at", p.next)
	}
	p.loaded, p.until = p.next, math.MaxInt64
	for _, at := range tables {
		if progress(at) > progress(p.from) {
			p.until = min(p.until, at.Next)
		}
	}
	p.next = min(p.next, max(p.until-1, first))
	return nil
}
