package jobs

import (
	"context"

	"github.com/riverqueue/river/riverdriver"
)

// Counts returns how many jobs and parts are in each state. Those that wait for a retry count as queued.
func (q *Queue) Counts(ctx context.Context) (map[State]int, error) {
	byState, err := q.exec.JobCountByAllStates(ctx, &riverdriver.JobCountByAllStatesParams{})
	if err != nil {
		return nil, err
	}
	counts := map[State]int{}
	for state, count := range byState {
		counts[stateOf(state, false)] += count
	}
	return counts, nil
}
