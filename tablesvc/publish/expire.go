package publish

import (
	"context"
	"slices"
	"time"

	"ingest/commitlog"
	"ingest/tablesvc/publish/mirror"
)

const (
	// maxVersions keeps the metadata of a busy table small. Hudi's retention still keeps the data files
	// for queries that are running.
	maxVersions = 100
	// planningTime is what a reader is given to read the metadata, unless the retention is shorter.
	planningTime = time.Minute
)

// expire gives up the versions whose time is over. registered is the oldest Iceberg snapshot that
// a catalog may point to.
func (p *publication) expire(ctx context.Context, registered int64) error {
	now := p.log.Store().Now()
	expiry := mirror.Expiry{Read: now.Add(-min(p.Retention, planningTime)), Thorough: p.Thorough || p.Purge, Purge: p.Purge}
	kept := p.Versions
	for len(kept) > 1 && (p.name != icebergFormat().name || kept[0].Number < registered) {
		followed := kept[1].Time
		if !p.Purge && now.Sub(followed) < p.Retention && (len(kept) <= maxVersions || followed.After(expiry.Read)) {
			break
		}
		kept = kept[1:]
	}
	expiry.Below = kept[0].Number

	site := p.site()
	oldest, err := p.Table.Expire(ctx, site, expiry)
	if err != nil {
		return err
	}
	expired := slices.IndexFunc(p.Versions, func(v version) bool { return v.Number == oldest })
	if p.Versions = p.Versions[expired:]; expired > 0 || len(site.Drafts) > 0 {
		return p.decide(ctx, site.Drafts, expired > 0 || expiry.Thorough)
	} else if expiry.Thorough {
		return p.sweep(ctx)
	}
	return nil
}

// Hold says which replaced files are still needed. The zero value needs none.
type Hold struct {
	cursors []commitlog.Cursor // no version has a file that their commits replaced
}

// Held reads what keeps files from being cleaned. It covers the commits that head shows as settled:
// publishing that starts later takes in all of those.
func Held(ctx context.Context, log *commitlog.Log, head commitlog.Head) (hold Hold, err error) {
	if !head.Settings.Publishing.Ever {
		return hold, nil
	}
	for _, f := range formats() {
		s, _, err := f.read(ctx, log.Store())
		if err != nil {
			return hold, err
		}
		var cursor commitlog.Cursor
		for i, v := range s.Versions {
			if s.Unfinished || i > 0 && v.Removes { // until it is finished, readers still see what has expired
				break
			}
			cursor = v.Cursor
		}
		if s.On {
			hold.cursors = append(hold.cursors, cursor)
		}
	}
	return hold, nil
}

// Keeps reports whether some version may need a file that a commit replaced.
func (h Hold) Keeps(commit string) bool {
	return slices.ContainsFunc(h.cursors, func(c commitlog.Cursor) bool { return !c.Seen(commit) })
}

// Limit lowers a time to one up to which Keeps is false for every commit.
func (h Hold) Limit(through string) string {
	for _, cursor := range h.cursors {
		through = min(through, cursor.Through())
	}
	return through
}
