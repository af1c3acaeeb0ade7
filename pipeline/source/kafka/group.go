package kafka

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// sessionTimeout is how long a dead or paused member keeps its partitions.
	sessionTimeout    = 10 * time.Second
	heartbeatInterval = time.Second
	// requestTimeout bounds a question to the brokers.
	requestTimeout = 15 * time.Second
)

// membership knows which partitions are this process's. Its client fetches nothing, so a rebalance
// never waits for a commit, and the reader alone decides where it reads.
type membership struct {
	client *kgo.Client // nil without a group

	mu sync.Mutex
	// owned numbers each grant, so that a partition which left and came back counts as new.
	owned  map[place]int
	grants int
}

func (m *membership) join(config Config, topics []string) (err error) {
	m.client, err = config.connect(
		kgo.ConsumerGroup(config.Group), kgo.DisableAutoCommit(), kgo.ConsumeTopics(topics...),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval),
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, granted map[string][]int32) {
			client.PauseFetchTopics(topics...)
			m.change(granted, true)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, gone map[string][]int32) { m.change(gone, false) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, gone map[string][]int32) { m.change(gone, false) }),
	)
	return err
}

func (m *membership) change(partitions map[string][]int32, owned bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grants++
	for topic, numbers := range partitions {
		for _, number := range numbers {
			if delete(m.owned, place{topic, number}); owned {
				m.owned[place{topic, number}] = m.grants
			}
		}
	}
}

func (m *membership) current() map[place]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.owned)
}

// refusal returns an error of the group that no retry will end.
func (m *membership) refusal() error {
	if m.client == nil {
		return nil
	}
	for _, failure := range m.client.PollFetches(nil).Errors() { //nolint:staticcheck // A nil context polls without waiting.
		for _, lasting := range []error{kerr.GroupAuthorizationFailed, kerr.InconsistentGroupProtocol, kerr.InvalidSessionTimeout, kerr.InvalidGroupID} {
			if errors.Is(failure.Err, lasting) {
				return failure.Err
			}
		}
	}
	return nil
}

// record gives the group some offsets, for the tools that watch a group's lag. A failure does no harm.
func (m *membership) record(offsets map[place]int64) {
	byTopic := map[string]map[int32]kgo.EpochOffset{}
	for at, offset := range offsets {
		if byTopic[at.topic] == nil {
			byTopic[at.topic] = map[int32]kgo.EpochOffset{}
		}
		byTopic[at.topic][at.partition] = kgo.EpochOffset{Epoch: -1, Offset: offset}
	}
	if m.client != nil && len(offsets) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		m.client.CommitOffsetsSync(ctx, byTopic, nil)
	}
}

func (m *membership) leave() {
	if m.client != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = m.client.LeaveGroupContext(ctx) // or the session will time out
		m.client.Close()
	}
}
