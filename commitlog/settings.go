package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/dustin/go-humanize"

	"ingest/internal/schema"
)

// Settings are what the writers of a table agree on. A zero field means the default.
type Settings struct {
	FileBytes    int64    `json:"fileBytes,omitempty"`
	ClusterEvery int      `json:"clusterEvery,omitempty"` // commits; negative for never
	SortBy       []string `json:"sortBy,omitempty"`
	// Retention is how long replaced files are kept. Zero is 7 days or 100 commits, and at least an hour.
	Retention     time.Duration `json:"retention,omitempty"`
	WriterTimeout time.Duration `json:"writerTimeout,omitempty"` // the silence after which a writer counts as dead
	Compression   string        `json:"compression,omitempty"`
	Publishing    Publishing    `json:"publishing,omitzero"`
}

// WithDefaults fills the zero fields, but for Retention.
func (s Settings) WithDefaults() Settings {
	s.FileBytes = cmp.Or(s.FileBytes, 120<<20)
	s.ClusterEvery = cmp.Or(s.ClusterEvery, 4)
	s.WriterTimeout = cmp.Or(s.WriterTimeout, time.Minute)
	s.Compression = cmp.Or(s.Compression, "snappy")
	return s
}

// Pairs returns each setting's key and the value in effect, as Set reads them.
func (s Settings) Pairs() [][2]string {
	s = s.WithDefaults()
	size, clusterEvery, retention := humanize.IBytes(uint64(s.FileBytes)), "off", "default"
	if exact, _ := humanize.ParseBytes(size); exact != uint64(s.FileBytes) {
		size = strconv.FormatInt(s.FileBytes, 10)
	}
	if s.ClusterEvery > 0 {
		clusterEvery = strconv.Itoa(s.ClusterEvery)
	}
	if s.Retention > 0 {
		retention = formatDuration(s.Retention)
	}
	return [][2]string{
		{"file-size", size},
		{"cluster-every", clusterEvery},
		{"sort-by", strings.Join(s.SortBy, ",")},
		{"retention", retention},
		{"writer-timeout", formatDuration(s.WriterTimeout)},
		{"compression", s.Compression},
		{"publish", s.Publishing.formats()},
		{"glue", orOff(s.Publishing.Glue)},
		{"rest-catalog", orOff(s.Publishing.REST)},
	}
}

// Set changes one setting from text. No text, or "default", restores the default.
func (s *Settings) Set(key, value string) error {
	next := *s
	text := strings.TrimSpace(value)
	if text == "default" {
		text = ""
	}
	var err error
	switch key {
	case "file-size":
		next.FileBytes, err = parseSize(text)
	case "cluster-every":
		next.ClusterEvery, err = parseClusterEvery(text)
	case "sort-by":
		next.SortBy = nil
		for column := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			next.SortBy = append(next.SortBy, strings.TrimSpace(column))
		}
	case "retention":
		next.Retention, err = parseDuration(text)
	case "writer-timeout":
		next.WriterTimeout, err = parseDuration(text)
	case "compression":
		next.Compression = strings.ToLower(text)
	case "publish", "glue":
		err = next.Publishing.set(key, text)
	case "rest-catalog":
		if err := next.Publishing.set(key, text); err != nil {
			return fmt.Errorf("%s: %w", key, err) // the value may hold a password
		}
	default:
		var keys []string
		for _, pair := range s.Pairs() {
			keys = append(keys, pair[0])
		}
		return fmt.Errorf("unknown setting %q: the settings are %s", key, strings.Join(keys, ", "))
	}
	if err != nil {
		return fmt.Errorf("%s=%s: %w", key, value, err)
	}
	if err := next.check(nil); err != nil {
		return err
	}
	*s = next
	return nil
}

// check validates the settings, and their columns too if the table has a schema.
func (s Settings) check(table *arrow.Schema) error {
	switch s = s.WithDefaults(); {
	case s.FileBytes < 1<<10 || s.FileBytes > 16<<30:
		return fmt.Errorf("file-size is %d bytes: give 1KiB to 16GiB", s.FileBytes)
	case s.Retention != 0 && s.Retention < time.Second:
		return fmt.Errorf("retention is %s: give at least 1s", s.Retention)
	case s.WriterTimeout < time.Second:
		return fmt.Errorf("writer-timeout is %s: give at least 1s", s.WriterTimeout)
	case !slices.Contains([]string{"snappy", "zstd", "gzip", "none"}, s.Compression):
		return fmt.Errorf("compression is %q: give snappy, zstd, gzip or none", s.Compression)
	}
	for _, column := range s.SortBy {
		if table != nil && schema.Find(table.Fields(), column) < 0 {
			return fmt.Errorf("sort-by names %q, and the table has no such column", column)
		}
	}
	return nil
}

func parseSize(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || int64(size) <= 0 {
		return 0, errors.New("give a size such as 128MiB")
	}
	return int64(size), nil
}

func parseClusterEvery(text string) (int, error) {
	switch commits, err := strconv.Atoi(text); {
	case text == "off" || text == "0":
		return -1, nil
	case text == "" || err == nil && commits > 0:
		return commits, nil
	}
	return 0, errors.New("give a number of commits, or off")
}

const day = 24 * time.Hour

func parseDuration(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(days) * day
	}
	if err != nil || d <= 0 {
		return 0, errors.New("give a time such as 30s, 12h or 7d")
	}
	return d, nil
}

func formatDuration(d time.Duration) string {
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}

// Configure changes the table's settings. It may call change more than once.
func (l *Log) Configure(ctx context.Context, change func(*Settings) error) error {
	if err := l.Prepare(ctx); err != nil {
		return err
	}
	_, err := l.updateHead(ctx, func(head *Head) error {
		head.Settings.SortBy = slices.Clone(head.Settings.SortBy)
		if err := change(&head.Settings); err != nil {
			return err
		}
		return head.Settings.check(head.schema)
	})
	return err
}
