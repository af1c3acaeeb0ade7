package tablesvc

import (
	"context"
	"slices"

	"ingest/commitlog"
)

// Beyond either of these, listing the whole table costs less than finding and listing what changed.
const (
	maxCommitsTraced    = 200
	maxPartitionsListed = 64
)

// pack clusters the partitions that were appended to, once enough commits have gathered.
func (r *round) pack(ctx context.Context) error {
	head, err := r.log.Head(ctx)
	if err != nil {
		return err
	}
	enabled := r.opts.Clusterer != nil && head.Settings.ClusterEvery >= 0
	after := r.notes.Counted
	if enabled {
		after = min(after, r.notes.Clustered)
	}
	var commits []commitlog.Instant
	contested, uncounted, every := false, 0, commitsPerRound(head.Settings)
	for instant, err := range r.log.Instants(ctx, after) {
		if err != nil {
			return err
		}
		// Clustering would yield to these.
		contested = contested || instant.Rewrites() && !instant.Completed() && instant.Time > head.Settled
		if instant.IsWrite() {
			if commits = append(commits, instant); instant.Time > r.notes.Counted {
				uncounted++
			}
		}
		if !r.thorough && uncounted >= every && len(commits) > maxCommitsTraced && instant.Time <= head.Settled { // more would change nothing
			r.notes.Counted = max(r.notes.Counted, head.Settled)
			break
		}
	}
	if n := len(commits); uncounted >= every || n > 0 && r.thorough {
		r.notes.Counted = max(r.notes.Counted, commits[n-1].Time)
	} else if !r.thorough {
		return nil
	}
	if !enabled || contested {
		return nil
	}

	var partitions []string
	if !r.thorough && r.notes.Clustered >= head.Archived && len(commits) <= maxCommitsTraced {
		if partitions, err = r.log.Appended(ctx, commits); err != nil || len(partitions) == 0 {
			return err
		}
	}
	for {
		done, err := r.packOnce(ctx, partitions, head.Settings.WithDefaults())
		if done {
			r.notes.Clustered = head.Settled // later commits may have been pending
		}
		if err != nil || done || !r.thorough {
			return err
		}
	}
}

// packOnce makes at most one replacecommit, and reports whether that leaves nothing to do.
func (r *round) packOnce(ctx context.Context, partitions []string, settings commitlog.Settings) (bool, error) {
	view, err := r.look(ctx, partitions)
	if err != nil {
		return false, err
	}
	clusterer := r.opts.Clusterer
	groups := clusterer.Plan(slices.Clone(view.Files), settings)
	if len(groups) == 0 {
		return true, nil
	}
	written, err := r.log.Cluster(ctx, view, groups, func(ctx context.Context, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
		return clusterer.Rewrite(ctx, r.log, tx, group)
	})
	if err != nil {
		r.view = nil
		return false, err
	}
	replaced := map[string]bool{}
	for _, file := range slices.Concat(groups...) {
		replaced[file.Path] = true
	}
	r.report.ClusteredFiles += len(replaced)
	r.report.WrittenFiles += len(written)
	left := slices.DeleteFunc(slices.Concat(view.Files, written), func(file commitlog.DataFile) bool { return replaced[file.Path] })
	return len(clusterer.Plan(left, settings)) == 0, nil
}

// look returns a snapshot that covers partitions, or the whole table for nil. A process that stays
// lists the files once, and then follows the commits.
func (s *Service) look(ctx context.Context, partitions []string) (view *commitlog.Snapshot, err error) {
	if s.view != nil && partitions != nil {
		partitions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(partitions, s.viewPartitions))))
	}
	if s.view != nil && (s.viewPartitions == nil || slices.Equal(partitions, s.viewPartitions)) {
		s.view, err = s.view.Refresh(ctx)
	} else {
		if s.viewPartitions = partitions; len(partitions) > maxPartitionsListed {
			s.viewPartitions = nil
		}
		s.view, err = s.log.Snapshot(ctx, commitlog.SnapshotOptions{Partitions: s.viewPartitions})
	}
	if err != nil {
		s.view = nil
	}
	return s.view, err
}
