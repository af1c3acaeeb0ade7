// Package delta keeps the log of a Delta Lake table over files that exist already.
package delta

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/google/uuid"

	"ingest/internal/plainjson"
	"ingest/tablesvc/publish/mirror"
)

const (
	folder     = "_delta_log/"
	pointerKey = folder + "_last_checkpoint"
)

func commitKey(version int64) string { return fmt.Sprintf("%s%020d.json", folder, version) }
func checkpointKey(version int64) string {
	return fmt.Sprintf("%s%020d.checkpoint.parquet", folder, version)
}

// Table is the state of the Delta table. It implements mirror.Format.
type Table struct {
	Oldest int64 `json:"oldest"`
	Next   int64 `json:"next"` // the version after the newest

	Protocol    protocol     `json:"protocol,omitzero"`
	Metadata    metadata     `json:"metadata,omitzero"`
	Files       int64        `json:"files"`
	Checkpoints []checkpoint `json:"checkpoints,omitempty"` // oldest first
	// Added and Removed count the files since the newest checkpoint.
	Added   int64 `json:"added,omitempty"`
	Removed int64 `json:"removed,omitempty"`
}

// Folder holds the log.
func (*Table) Folder() string { return folder }

// Follows allows nothing: Delta's type widening would shut out the readers that do not know it.
func (*Table) Follows(_, _ arrow.DataType) bool { return false }

// Moved is never true, as paths are relative.
func (*Table) Moved(*mirror.Site) bool { return false }

// Paths replays the log.
func (t *Table) Paths(ctx context.Context, site *mirror.Site) (paths []string, err error) {
	err = t.replay(ctx, site, func(file *add) error {
		path, err := unescape(file.Path)
		paths = append(paths, path)
		return err
	})
	return paths, err
}

// Add writes the next commit. It reads no earlier one.
func (t *Table) Add(ctx context.Context, site *mirror.Site, update mirror.Update) (int64, error) {
	now, changes := update.Time.UnixMilli(), !update.Clustering
	actions := []action{{Info: infoOf(update)}}
	if next := protocolFor(update.Schema); len(next.WriterFeatures) > len(t.Protocol.WriterFeatures) {
		t.Protocol, actions = next, append(actions, action{Protocol: &next})
	}
	if t.Metadata.ID == "" {
		t.Metadata = newMetadata(uuid.NewSHA1(uuid.NameSpaceOID, []byte(site.Nonce())).String(), update)
	}
	if columns := SchemaText(update.Schema); columns != t.Metadata.Schema {
		t.Metadata.Schema, actions = columns, append(actions, action{Metadata: &t.Metadata})
	}
	for _, file := range update.Removed {
		actions = append(actions, action{Remove: &remove{escape(file.Path), now, changes}})
	}
	t.Files, t.Removed = t.Files-int64(len(update.Removed)), t.Removed+int64(len(update.Removed))
	t.Next++
	_, err := site.Draft(ctx, commitKey(t.Next-1), func(w io.Writer) error {
		lines := json.NewEncoder(w)
		for _, a := range actions {
			if err := lines.Encode(a); err != nil {
				return err
			}
		}
		for files, err := range update.Added {
			for i := 0; err == nil && i < len(files); i++ {
				t.Files, t.Added = t.Files+1, t.Added+1
				err = lines.Encode(action{Add: addOf(update.Table, files[i], now, changes)})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && t.Oldest > 0 && len(t.Checkpoints) == 0 { // readers can begin only at version 0 or at a checkpoint
		err = t.draftCheckpoint(ctx, site, update.Time)
	}
	return t.Next - 1, err
}

// A checkpoint costs time in proportion to the table, so the larger that is, the rarer they are.
const (
	minVersionsBetween = 10
	filesPerVersion    = 1000
	// restPerFile passes between checkpoints that serve only to let go of removed files.
	restPerFile = 10 * time.Millisecond
)

func (t *Table) checkpointIsDue(now time.Time, expiry mirror.Expiry) bool {
	last := checkpoint{Version: t.Oldest}
	if n := len(t.Checkpoints); n > 0 {
		last = t.Checkpoints[n-1]
	}
	versions := t.Next - 1 - last.Version
	return t.Added+t.Removed >= max(filesPerVersion, t.Files/2) || versions >= max(minVersionsBetween, t.Files/filesPerVersion) ||
		t.Removed > 0 && (expiry.Purge || expiry.Thorough && expiry.Below > last.Version || now.Sub(last.Time) >= time.Duration(t.Files)*restPerFile)
}

// Expire writes a checkpoint if one is due. The log can be cut only at a checkpoint, and only once
// readers have had time to begin there.
func (t *Table) Expire(ctx context.Context, site *mirror.Site, expiry mirror.Expiry) (int64, error) {
	if now := site.Store.Now(); t.checkpointIsDue(now, expiry) {
		if err := t.draftCheckpoint(ctx, site, now); err != nil {
			return 0, err
		}
	}
	for i, c := range slices.Backward(t.Checkpoints) {
		if c.Version <= expiry.Below && (expiry.Purge || !c.Time.After(expiry.Read)) {
			t.Oldest, t.Checkpoints = c.Version, t.Checkpoints[i:]
			break
		}
	}
	return t.Oldest, nil
}

// Withdraw keeps only the numbers.
func (t *Table) Withdraw() { *t = Table{Oldest: t.Next, Next: t.Next} }

// Point names the newest checkpoint, if it is of the newest version.
func (t *Table) Point(ctx context.Context, site *mirror.Site) error {
	type pointer struct {
		Version int64 `json:"version"`
		Actions int64 `json:"size"`
	}
	n := len(t.Checkpoints)
	if n == 0 || t.Checkpoints[n-1].Version < t.Next-1 {
		return nil
	}
	return site.Raise(ctx, pointerKey, plainjson.Encode(pointer{t.Next - 1, t.Files + 2}), func(stored []byte) bool {
		var p pointer
		return json.Unmarshal(stored, &p) == nil && p.Version >= t.Next-1
	})
}

// Garbage is the commits and checkpoints before the oldest version.
func (t *Table) Garbage(*mirror.Site) func(name string) bool {
	return func(name string) bool {
		number, _, _ := strings.Cut(name, ".")
		version, err := strconv.ParseInt(number, 10, 64)
		return err == nil && version < t.Oldest && (folder+name == commitKey(version) || folder+name == checkpointKey(version))
	}
}
