package tablesvc

import (
	"context"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/tablesvc/publish"
)

// retention keeps replaced files for atMost, or for atLeast once laterCommits have followed.
type retention struct {
	atLeast, atMost time.Duration
	laterCommits    int
}

// retentionOf by default lets a daily load be read as of a week ago, keeps a stream's timeline short,
// and leaves running queries their files.
func retentionOf(settings commitlog.Settings) retention {
	if settings.Retention > 0 {
		return retention{atLeast: settings.Retention, atMost: settings.Retention}
	}
	return retention{atLeast: time.Hour, atMost: 7 * 24 * time.Hour, laterCommits: 100}
}

func (r *round) clean(ctx context.Context) error {
	r.notes.Uncleaned = time.Time{}
	head, err := r.log.Head(ctx)
	if err != nil {
		return err
	}
	through, next, err := r.expired(ctx, head)
	if err == nil && through != "" {
		r.report.CleanedFiles, err = r.log.Clean(ctx, through)
	}
	if err == nil {
		r.notes.Uncleaned = next
	}
	return err
}

// expired returns the last of the commits that replace files, in order, whose retention is over, and
// when the one after it was published. Ages are by the store's own clock.
func (r *round) expired(ctx context.Context, head commitlog.Head) (through string, next time.Time, err error) {
	type rewrite struct {
		commitlog.Instant
		writesBefore int
		harmless     bool // it turned out to replace nothing
	}
	var rewrites []rewrite
	keep, writes := retentionOf(head.Settings), 0
	age := func(r rewrite) time.Duration { return head.Modified.Sub(r.Modified) }
	for instant, err := range r.log.Instants(ctx, max(head.Cleaned, head.Archived)) {
		if err != nil {
			return "", next, err
		}
		// Once one is too young, the listing goes on only to count commits.
		if n := len(rewrites); n > 0 && !rewrites[n-1].harmless && age(rewrites[n-1]) < keep.atLeast {
			if n == 1 || writes-rewrites[n-2].writesBefore >= keep.laterCommits {
				break
			}
		} else if instant.Completed() && instant.Rewrites() {
			supersedes := true
			if instant.Action == hudi.Commit && instant.Time > head.Thinned {
				if supersedes, err = r.log.Supersedes(ctx, instant); err != nil {
					return "", next, err
				}
			}
			if instant.Modified.Nanosecond() == 0 { // S3 rounds down to the second, which would cut the retention short
				instant.Modified = instant.Modified.Add(time.Second)
			}
			rewrites = append(rewrites, rewrite{instant, writes, !supersedes})
		}
		if instant.IsWrite() {
			writes++
		}
	}
	var published publish.Hold
	if len(rewrites) > 0 {
		if published, err = publish.Held(ctx, r.log, head); err != nil {
			return "", next, err
		}
	}
	for _, rewrite := range rewrites {
		over := age(rewrite) >= keep.atMost || age(rewrite) >= keep.atLeast && writes-rewrite.writesBefore >= keep.laterCommits
		if !over && !rewrite.harmless && rewrite.Time > head.Thinned || rewrite.Time > head.Settled {
			return through, rewrite.Modified, nil
		}
		if !rewrite.harmless && published.Keeps(rewrite.Time) {
			return through, head.Modified, nil // or a round would be due at every look
		}
		through = rewrite.Time
	}
	return through, next, nil
}
