package publish

import (
	"context"
	"time"

	"ingest/commitlog"
	"ingest/tablesvc/publish/mirror"
)

// Lag says how far a format or a catalog is behind the table.
type Lag struct {
	Name string `json:"name"` // iceberg, delta, glue or rest-catalog
	// Commits counts those of the active timeline that it lacks.
	Commits int `json:"commits"`
	// Oldest is the first of them, and Since is when that was made.
	Oldest string    `json:"oldest,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Leftover is set if it has been turned off, and is yet to be removed.
	Leftover bool `json:"leftover,omitempty"`
}

// Lags returns the lag of each format and catalog that is in use. It makes no request for a table
// that has never been published, and none to a catalog.
func Lags(ctx context.Context, log *commitlog.Log) ([]Lag, error) {
	lags := []Lag{}
	if !log.Settings().Publishing.Ever {
		return lags, nil
	}
	head, err := log.Head(ctx)
	if err != nil {
		return nil, err
	}
	add := func(name string, wanted, exists bool, cursor commitlog.Cursor) error {
		lag := Lag{Name: name, Leftover: exists && !wanted}
		if wanted && head.AvroSchema != "" {
			unseen, _, err := log.Unseen(ctx, cursor)
			if err != nil {
				return err
			}
			if lag.Commits = len(unseen); lag.Commits > 0 {
				lag.Oldest, lag.Since = unseen[0].Time, unseen[0].Modified
			}
		}
		if wanted || exists {
			lags = append(lags, lag)
		}
		return nil
	}
	for _, f := range formats() {
		s, _, err := f.read(ctx, log.Store())
		if err == nil && s.On && s.Table.Moved(&mirror.Site{Store: log.Store()}) {
			s.Versions = nil
		}
		if err == nil {
			err = add(f.name, f.wanted(head.Settings.Publishing), s.On || s.Unfinished, s.shown())
		}
		if err != nil {
			return nil, err
		}
	}
	for _, c := range catalogs() {
		entry, err := c.read(ctx, log.Store())
		if err != nil {
			return nil, err
		}
		wanted := c.wanted(head.Settings.Publishing)
		if entry.Address != wanted {
			entry.Cursor = commitlog.Cursor{}
		}
		if err := add(c.name, wanted != "", entry.Address != "", entry.Cursor); err != nil {
			return nil, err
		}
	}
	return lags, nil
}

// shown returns the commits that readers are sure to see.
func (s *state) shown() commitlog.Cursor {
	newest := len(s.Versions) - 1
	if s.Unfinished && !s.Sweep { // a sweep comes with no new version
		newest--
	}
	if newest < 0 {
		return commitlog.Cursor{}
	}
	return s.Versions[newest].Cursor
}
