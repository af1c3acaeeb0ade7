// Package schema says which columns a table can have, what they are called and how they may change.
//   - A table's schema holds only storable types, every field is nullable, and Hudi's meta columns are left out.
//   - Every name is one that Hudi accepts, and the name that the input used is kept beside it.
//   - Two columns of one input never become one.
//   - A schema changes in place only as far as all of Hudi's readers can follow.
package schema

import (
	"slices"
	"strconv"

	"github.com/apache/arrow/go/v17/arrow"
)

// Hudi's meta columns. All hold text.
const (
	CommitTime    = "_hoodie_commit_time"
	CommitSeqno   = "_hoodie_commit_seqno"
	RecordKey     = "_hoodie_record_key"
	PartitionPath = "_hoodie_partition_path"
	FileName      = "_hoodie_file_name"
)

// MetaColumns come first in every data file, in this order.
var MetaColumns = [...]string{CommitTime, CommitSeqno, RecordKey, PartitionPath, FileName}

// IsMeta reports whether name is one of Hudi's meta columns.
func IsMeta(name string) bool { return slices.Contains(MetaColumns[:], name) }

// WithMeta returns s behind the meta columns, as a data file holds it.
func WithMeta(s *arrow.Schema) *arrow.Schema {
	fields := make([]arrow.Field, 0, len(MetaColumns)+s.NumFields())
	for _, name := range MetaColumns {
		fields = append(fields, NewField(name, arrow.BinaryTypes.String))
	}
	return arrow.NewSchema(append(fields, s.Fields()...), nil)
}

// WithoutMeta returns s less the meta columns.
func WithoutMeta(s *arrow.Schema) *arrow.Schema {
	return arrow.NewSchema(slices.DeleteFunc(s.Fields(), func(f arrow.Field) bool { return IsMeta(f.Name) }), nil)
}

const (
	originalNameKey = "ingest.name"
	noZoneKey       = "ingest.no_zone"
	fieldIDKey      = "PARQUET:field_id" // as other Arrow libraries spell it
)

// NewField returns a nullable field.
func NewField(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

// OriginalName is what the input called f.
func OriginalName(f arrow.Field) string {
	if name, ok := f.Metadata.GetValue(originalNameKey); ok {
		return name
	}
	return f.Name
}

// WithOriginalName records what the input called f.
func WithOriginalName(f arrow.Field, name string) arrow.Field {
	return withMetadata(f, originalNameKey, name, name != f.Name)
}

// FieldID is the number that identifies f within its table, or 0 if it has none.
func FieldID(f arrow.Field) int32 {
	text, _ := f.Metadata.GetValue(fieldIDKey)
	id, err := strconv.ParseInt(text, 10, 32)
	if err != nil || id < 0 {
		return 0
	}
	return int32(id)
}

// WithFieldID sets the id of f; 0 removes it.
func WithFieldID(f arrow.Field, id int32) arrow.Field {
	return withMetadata(f, fieldIDKey, strconv.Itoa(int(id)), id != 0)
}

// HadNoZone reports whether the timestamps of f came without a zone, and were read in a chosen one.
func HadNoZone(f arrow.Field) bool { return f.Metadata.FindKey(noZoneKey) >= 0 }

// WithNoZone records that the timestamps of f came without a zone.
func WithNoZone(f arrow.Field) arrow.Field { return withMetadata(f, noZoneKey, "true", true) }

func withMetadata(f arrow.Field, key, value string, keep bool) arrow.Field {
	if !keep && f.Metadata.FindKey(key) < 0 {
		return f
	}
	entries := f.Metadata.ToMap()
	if keep {
		entries[key] = value
	} else {
		delete(entries, key)
	}
	f.Metadata = arrow.Metadata{}
	if len(entries) > 0 {
		f.Metadata = arrow.MetadataFrom(entries)
	}
	return f
}

// AssignIDs numbers every field that has no id, nested ones, list elements and map keys and values
// included, above the highest id in s.
func AssignIDs(s *arrow.Schema) *arrow.Schema {
	last := HighestID(s.Fields())
	return arrow.NewSchema(mapFields(s.Fields(), func(f arrow.Field) arrow.Field {
		if FieldID(f) != 0 {
			return f
		}
		last++
		return WithFieldID(f, last)
	}), nil)
}

// HighestID returns the highest id of some fields and of all that they contain.
func HighestID(fields []arrow.Field) (highest int32) {
	for _, f := range fields {
		highest = max(highest, FieldID(f), HighestID(Children(f.Type)))
	}
	return highest
}

// mapFields applies change to the fields, then to all that they contain.
func mapFields(fields []arrow.Field, change func(arrow.Field) arrow.Field) []arrow.Field {
	changed := make([]arrow.Field, len(fields))
	for i, f := range fields {
		changed[i] = change(f)
	}
	for i, f := range changed {
		changed[i].Type = WithChildren(f.Type, mapFields(Children(f.Type), change))
	}
	return changed
}
