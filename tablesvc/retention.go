package tablesvc

import (
	"context"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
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
	for deleted := 1; err == nil && through != "" && deleted > 0 && head.Cleaned < through; {
		if deleted, err = r.log.Clean(ctx, through); err == nil {
			r.report.CleanedFiles += deleted
			head, err = r.log.Head(ctx)
		}
	}
	if err == nil && head.Cleaned >= through {
		r.notes.Uncleaned = next
	}
	return err
}

// expired returns the last of the replacecommits, in order, whose retention is over, and when the
// one after it was published. Ages are by the store's own clock.
func (r *round) expired(ctx context.Context, head commitlog.Head) (through string, next time.Time, err error) {
	type replace struct {
		commitlog.Instant
		commitsBefore int
	}
	var replaces []replace
	keep, commits := retentionOf(head.Settings), 0
	age := func(r replace) time.Duration { return head.Modified.Sub(r.Modified) }
	for instant, err := range r.log.Instants(ctx, max(head.Cleaned, head.Archived)) {
		if err != nil {
			return "", next, err
		}
		// Once one is too young, the listing goes on only to count commits.
		if n := len(replaces); n > 0 && age(replaces[n-1]) < keep.atLeast {
			if n == 1 || commits-replaces[n-2].commitsBefore >= keep.laterCommits {
				break
			}
		} else if instant.Completed() && instant.Action == hudi.Replace {
			replaces = append(replaces, replace{instant, commits})
		}
		if instant.IsAppend() {
			commits++
		}
	}
	for _, replace := range replaces {
		over := age(replace) >= keep.atMost || age(replace) >= keep.atLeast && commits-replace.commitsBefore >= keep.laterCommits
		if !over || replace.Time > head.Settled {
			return through, replace.Modified, nil
		}
		through = replace.Time
	}
	return through, next, nil
}
