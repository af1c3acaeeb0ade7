package tablesvc

import (
	"context"
	"errors"
	"slices"

	"ingest/commitlog"
	"ingest/tablesvc/publish"
)

func (s *Service) publishOptions() publish.Options {
	opts := publish.Options{Budget: s.opts.Budget, Profile: s.opts.Profile, Retention: retentionOf(s.log.Settings()).atMost}
	if s.opts.Clusterer != nil {
		opts.Rewrite = func(ctx context.Context, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
			return s.opts.Clusterer.Rewrite(ctx, s.log, tx, group)
		}
	}
	return opts
}

func (r *round) publish(ctx context.Context) error {
	opts := r.publishOptions()
	opts.Thorough = r.thorough
	done, err := publish.Run(ctx, r.log, opts)
	r.report.Published += done.Versions
	r.report.WidenedFiles += done.Rewritten
	return err
}

// maxCatchUps bounds how long a process that has done its own work publishes that of others.
const maxCatchUps = 3

// CatchUp publishes what has been committed, if Mode allows that and the lease is free. It returns
// the formats and catalogs that still lack a commit up to the newest of this process, or any if that
// has made none. It makes no request for a table that has never been published.
func (s *Service) CatchUp(ctx context.Context) (behind []publish.Lag, err error) {
	// It looks again after freeing the lease, for those who found that taken and have left.
	for tries, going := 0, s.opts.Mode != Off; ; tries++ {
		lags, lagErr := publish.Lags(ctx, s.log)
		lags = slices.DeleteFunc(lags, func(lag publish.Lag) bool { return lag.Commits == 0 && !lag.Leftover })
		if own := s.log.Activity().Newest; lagErr != nil || len(lags) == 0 || !going || tries == maxCatchUps {
			return slices.DeleteFunc(lags, func(lag publish.Lag) bool { return own != "" && lag.Oldest > own }), errors.Join(err, lagErr)
		}
		r := round{Service: s}
		err = s.underLease(ctx, s.opts.Mode == On, r.publish)
		if going = err == nil; errors.Is(err, ErrLeaseHeld) || errors.Is(err, commitlog.ErrOvertaken) || errors.Is(err, commitlog.ErrAborted) {
			err = nil
		}
		err = errors.Join(err, s.release(ctx))
	}
}

// purgePublished expires every published version but the newest, and returns how far below mark
// that lets cleaning go.
func (s *Service) purgePublished(ctx context.Context, head commitlog.Head, mark string) (string, error) {
	opts := s.publishOptions()
	opts.Thorough, opts.Purge = true, true
	if _, err := publish.Run(ctx, s.log, opts); err != nil {
		return "", err
	}
	hold, err := publish.Held(ctx, s.log, head)
	return hold.Limit(min(mark, head.Settled)), err
}
