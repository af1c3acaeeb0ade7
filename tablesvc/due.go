package tablesvc

import (
	"context"
	"time"

	"ingest/commitlog"
)

const (
	// commitsWithoutClustering make a round due on a table that does not cluster.
	commitsWithoutClustering = 10
	// manySources make a round due, so that the next look-up finds them in the checkpoint.
	manySources = 1000
	// longestRest is the most that a designated writer lets pass between rounds.
	longestRest = time.Minute
)

func commitsPerRound(settings commitlog.Settings) int {
	if every := settings.WithDefaults().ClusterEvery; every > 0 {
		return every
	}
	return commitsWithoutClustering
}

// due reports whether to run a round, at a cost of two small requests. It also keeps up a designated
// writer's lease.
func (s *Service) due(ctx context.Context) (bool, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return false, err
	}
	notes, now, designated := head.Services, s.now(), s.opts.Mode == On
	s.holding = notes.Lease.ID == s.id && now.Before(notes.Lease.Until)
	if !s.mayTake(notes.Lease, designated) {
		return false, nil
	}
	passed := func(at time.Time, plus time.Duration) bool { return !at.IsZero() && !now.Before(at.Add(plus)) }
	if passed(notes.RetireAt, 0) || passed(notes.Uncleaned, retentionOf(head.Settings).atMost) ||
		s.log.Activity().Sources-s.sourcesSeen >= manySources || designated && now.Sub(notes.LastRound) >= longestRest {
		return true, nil
	}

	after, commits := notes.Counted, 0
	if designated {
		after = min(after, head.Settled)
	}
	for instant, err := range s.log.Instants(ctx, after) {
		if err != nil {
			return false, err
		}
		if instant.IsWrite() && instant.Time > notes.Counted {
			commits++
		}
		if commits >= commitsPerRound(head.Settings) || designated && instant.Time > head.Settled {
			return true, nil
		}
	}
	if designated && (!s.holding || notes.Lease.Until.Sub(now) < s.opts.LeaseTime*2/3) {
		return false, s.takeLease(ctx, true)
	}
	return false, nil
}
