package mutate

import (
	"context"

	"ingest/commitlog"
)

// Restore takes the table back to an instant, under its lock. rewrite brings back the files that were replaced since.
func Restore(ctx context.Context, log *commitlog.Log, opts Options, to string, rewrite commitlog.Rewrite) (commit string, err error) {
	outcome, err := retry(ctx, log, opts, commitlog.Restore, func(m *Mutation) (outcome Outcome, err error) {
		if err = m.lock(ctx); err == nil {
			err = m.hold.Convert(ctx)
		}
		if err == nil {
			outcome.Commit, err = log.Restore(ctx, to, rewrite)
		}
		return outcome, err
	})
	return outcome.Commit, err
}
