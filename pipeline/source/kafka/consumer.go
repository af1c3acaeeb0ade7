package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest/pipeline/source"
)

const (
	// pollTime is how soon a quiet consumer notices a rebalance or that its window is due.
	pollTime = 50 * time.Millisecond
	// checkInterval is how often a quiet consumer looks whether its topics are still there.
	checkInterval = 5 * time.Second
	retryPause    = time.Second
)

// Consumer is a source.Stream of some topics.
type Consumer struct {
	Config
	topics    []string
	client    *kgo.Client
	admin     *kadm.Client
	group     membership
	described kadm.TopicDetails
	latest    kadm.ListedOffsets // as the consumer began, if that is where it starts
	rows      *rowMaker

	reading          map[place]*partition
	began            map[place]int // the grant under which each was last begun
	open             *gathering
	retryAt, checkAt time.Time

	mu     sync.Mutex
	handed map[*source.Part]*partition
}

// partition is one that is being read, from one start.
type partition struct {
	place
	grant int
	log   [16]byte
	// from is where the tables will stand once all that was handed over is loaded.
	from source.Position
	// next is the offset to read, and until that at which some table is ahead of the others.
	next, until int64
	end         int64 // of the log, as last heard
	reassigned  bool
	position    string // of the last change event

	// These are guarded by Consumer.mu.
	loaded  int64
	restart bool
}

// NewConsumer checks that the topics are there, and joins the group.
func NewConsumer(ctx context.Context, config Config) (_ *Consumer, err error) {
	c := &Consumer{Config: config, reading: map[place]*partition{}, began: map[place]int{}, handed: map[*source.Part]*partition{}}
	c.group.owned = map[place]int{}
	if _, c.topics, err = Parse(config.URLs); err != nil {
		return nil, err
	}
	if c.rows, err = newRowMaker(config); err != nil {
		return nil, err
	}
	// Markers are kept so that the position passes them: or retention would seem to have taken records.
	c.client, err = config.connect(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(8<<20), kgo.FetchMaxPartitionBytes(2<<20), kgo.MaxConcurrentFetches(3), kgo.FetchMaxWait(500*time.Millisecond))
	if err != nil {
		return nil, err
	}
	c.admin = kadm.NewClient(c.client)
	if err := c.enter(ctx); err != nil {
		c.client.Close()
		return nil, err
	}
	return c, nil
}

func (c *Consumer) enter(ctx context.Context) (err error) {
	if c.described, err = c.awaitTopics(ctx); err != nil {
		return err
	}
	if c.Start == Latest {
		if c.latest, err = c.admin.ListCommittedOffsets(ctx, c.topics...); err != nil {
			return err
		}
	}
	if c.Group != "" {
		return c.group.join(c.Config, c.topics)
	}
	for name, topic := range c.described {
		c.group.change(map[string][]int32{name: topic.Partitions.Numbers()}, true)
	}
	return nil
}

// Run reads until ctx ends, or records turn out to be lost.
func (c *Consumer) Run(ctx context.Context, windows chan<- *source.Window) error {
	c.open = c.newGathering()
	defer func() { _ = c.open.spool.Close() }() // it holds nothing that was handed over
	for ctx.Err() == nil {
		if err := c.step(ctx, windows); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if len(c.open.spans) == 0 {
		return nil
	}
	return c.handOver(windows)
}

func (c *Consumer) step(ctx context.Context, windows chan<- *source.Window) error {
	if err := c.tend(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	idle, lag := len(c.handed) == 0, int64(0)
	for _, p := range c.reading {
		lag += max(p.end-p.loaded, 0)
	}
	c.mu.Unlock()
	c.Lag(lag)
	switch full := c.open.isFull(c.Bytes); {
	case idle && len(c.open.spans) > 0 && (full || time.Since(c.open.began) >= c.Every):
		// A span that turned out stale just now takes those after it along.
		if err := c.tend(ctx); err != nil || len(c.open.spans) == 0 {
			return err
		}
		return c.handOver(windows)
	case full:
		time.Sleep(pollTime / 10)
		return nil
	}
	polling, cancel := context.WithTimeout(ctx, min(pollTime, c.Every))
	defer cancel()
	return c.take(ctx, c.client.PollFetches(polling))
}

// tend reads the partitions that are this process's, and no others. Only lost records make it fail.
func (c *Consumer) tend(ctx context.Context) (err error) {
	owned := c.group.current()
	c.mu.Lock()
	for at, p := range c.reading {
		if p.restart || owned[at] != p.grant {
			c.client.RemoveConsumePartitions(map[string][]int32{at.topic: {at.partition}})
			delete(c.reading, at)
			c.open.drop(p)
		}
	}
	c.mu.Unlock()
	var fresh []place
	for at := range owned {
		if c.reading[at] == nil {
			fresh = append(fresh, at)
		}
	}
	if now := time.Now(); now.Before(c.retryAt) || len(fresh) == 0 && now.Before(c.checkAt) {
		return nil
	}
	if err := c.group.refusal(); err != nil {
		return fmt.Errorf("cannot join the group %q: %w", c.Group, err)
	}
	if err = c.checkTopics(ctx); err == nil && len(fresh) > 0 {
		err = c.begin(ctx, fresh, owned)
	}
	if c.checkAt = time.Now().Add(checkInterval); err == nil && c.open.isFull(c.Bytes) {
		c.learnEnds(ctx)
	}
	if _, lost := errors.AsType[lostError](err); lost || err == nil || ctx.Err() != nil {
		return err
	}
	c.Logger.Warn("could not look at the topics or the table, and will try again", "error", err)
	c.retryAt = time.Now().Add(retryPause)
	return nil
}

// learnEnds keeps the lag true while nothing is fetched.
func (c *Consumer) learnEnds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ends, _ := c.admin.ListEndOffsets(ctx, c.topics...) // the next look may do better
	for at, p := range c.reading {
		end, _ := ends.Lookup(at.topic, at.partition)
		p.end = max(p.end, end.Offset)
	}
}

func (c *Consumer) take(ctx context.Context, fetches kgo.Fetches) (err error) {
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		p := c.reading[place{fetched.Topic, fetched.Partition}]
		if p == nil || err != nil {
			return
		}
		p.end = max(p.end, fetched.LastStableOffset)
		for _, record := range fetched.Records {
			if err = c.open.add(ctx, c.rows, p, record); err != nil {
				return
			}
		}
		err = c.judge(p, fetched.Err)
	})
	return err
}

// judge deals with the error of a partition's fetch.
func (c *Consumer) judge(p *partition, err error) error {
	var cut *kgo.ErrDataLoss
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("%s: %w", p.key(), err)
	case errors.As(err, &cut) && !c.SkipLost:
		return lostf("%s: %w", p.key(), err)
	case errors.Is(err, kerr.OffsetOutOfRange):
		// What was gathered may be all that is left of it, so that is loaded first.
		c.mu.Lock()
		defer c.mu.Unlock()
		p.until, p.restart = p.next, c.open.spans[p] == nil && p.loaded == p.next
		return nil
	}
	c.Logger.Warn("could not fetch records, and will try again", "partition", p.key(), "error", err)
	c.checkAt = time.Time{}
	return nil
}

func (c *Consumer) handOver(windows chan<- *source.Window) error {
	window, owners, err := c.open.close(c.rows)
	if err != nil {
		return err
	}
	c.open = c.newGathering()
	c.mu.Lock()
	for i, part := range window.Parts {
		c.handed[part] = owners[i]
	}
	c.mu.Unlock()
	windows <- window
	return nil
}

// Done starts a partition again from the tables' position unless its span was loaded.
func (c *Consumer) Done(_ context.Context, window *source.Window) {
	_ = window.Spool.Close() // its file has no name
	loaded := map[place]int64{}
	c.mu.Lock()
	for _, part := range window.Parts {
		p := c.handed[part]
		delete(c.handed, part)
		if part.Outcome == source.Loaded {
			p.loaded, loaded[p.place] = part.Span.To.Next, part.Span.To.Next
		}
		p.restart = p.restart || part.Outcome != source.Loaded || part.Span.To.Next >= p.until
	}
	c.mu.Unlock()
	c.group.record(loaded)
}

// Close leaves the group, so that others take the partitions over at once.
func (c *Consumer) Close() {
	c.group.leave()
	c.client.Close()
}
