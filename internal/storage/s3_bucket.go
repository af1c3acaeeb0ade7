package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// lifecycleRule is what an enabled rule of a bucket does to current objects.
type lifecycleRule struct {
	id, prefix string
	tagged     bool // it selects by tags, and our objects have none
	expires    bool
	movesTo    []string // storage classes
}

// LifecycleWarnings describes each rule of the store's bucket that would delete its objects or make them unreadable.
// It fails with ErrRefused where the rules may not be read. A local folder has none.
func LifecycleWarnings(ctx context.Context, store Store) ([]string, error) {
	s, ok := store.(*s3Store)
	if !ok {
		return nil, nil
	}
	var rules []lifecycleRule
	err := s.do(ctx, request{verb: "read the lifecycle rules of", url: "s3://" + s.bucket}, func(c *call) (err error) {
		rules, err = s.client.lifecycle(c)
		return err
	})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	var warnings []string
	for _, rule := range rules {
		if harm := rule.harm(s.prefix); harm != "" {
			warnings = append(warnings, fmt.Sprintf("lifecycle rule %q of bucket %s %s: limit it to a prefix outside the table", rule.id, s.bucket, harm))
		}
	}
	return warnings, nil
}

// KeepsVersions reports whether deleted objects may live on as old versions: the bucket's versioning is or was on.
// It fails with ErrRefused where that setting may not be read.
func KeepsVersions(ctx context.Context, store Store) (bool, error) {
	s, ok := store.(*s3Store)
	if !ok {
		return false, nil
	}
	var status string
	err := s.do(ctx, request{verb: "read the versioning of", url: "s3://" + s.bucket}, func(c *call) (err error) {
		status, err = s.client.versioning(c)
		return err
	})
	return status != "", err
}

func (r lifecycleRule) harm(tablePrefix string) string {
	switch {
	case r.tagged || !strings.HasPrefix(tablePrefix, r.prefix) && !strings.HasPrefix(r.prefix, tablePrefix):
		return ""
	case r.expires:
		return "deletes the table's files as they age, which loses rows"
	case slices.Contains(r.movesTo, "GLACIER") || slices.Contains(r.movesTo, "DEEP_ARCHIVE"):
		return "moves the table's files to an archive class, where they cannot be read"
	}
	return ""
}
