package scan

import (
	"net/url"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/expr"
	"ingest/internal/format/parquetread"
	"ingest/internal/schema"
	"ingest/internal/textvalue"
)

// FolderColumns returns the columns whose values a table's folders are known to be named after.
// Other engines may name theirs after a formatted or unescaped value.
func FolderColumns(log *commitlog.Log) (columns []string) {
	if layout := log.Layout(); log.Writable() != nil || !layout.HiveStyle || !layout.URLEncode {
		return nil
	}
	for _, partition := range log.Partitions() {
		columns = append(columns, partition.Column)
	}
	return columns
}

func (s *Scan) mayMatch(bounds func(column int) expr.Bounds) bool {
	return (s.where == nil || s.where.MayMatch(bounds)) && (s.opts.MayMatch == nil || s.opts.MayMatch(bounds))
}

// mayMatchFile judges a file by its folder and by the statistics in its commit.
func (s *Scan) mayMatchFile(file commitlog.DataFile) bool {
	return s.mayMatch(func(column int) expr.Bounds {
		field := s.input.Field(column)
		if bounds, ok := s.folderBounds(file.Partition, field); ok {
			return bounds
		}
		return commitBounds(file, field)
	})
}

func (s *Scan) folderBounds(partition string, field arrow.Field) (expr.Bounds, bool) {
	level, folders := slices.Index(s.opts.PartitionBy, field.Name), strings.Split(partition, "/")
	if level < 0 || len(folders) != len(s.opts.PartitionBy) {
		return expr.Bounds{}, false
	}
	escaped, named := strings.CutPrefix(folders[level], field.Name+"=")
	text, err := url.PathUnescape(escaped)
	if !named || err != nil {
		return expr.Bounds{}, false
	}
	if text == hudi.DefaultPartition {
		return expr.Bounds{AllNull: true}, field.Type.ID() != arrow.STRING // Spark puts empty text there too
	}
	value, ok := partitionValue(text, field.Type)
	return expr.Bounds{Min: value, Max: value, NoNulls: true}, ok
}

func partitionValue(text string, t arrow.DataType) (any, bool) {
	switch t := t.(type) {
	case *arrow.StringType:
		return text, true
	case *arrow.BooleanType:
		return textvalue.TrueOrFalse(text)
	case *arrow.Int32Type, *arrow.Int64Type:
		return textvalue.Int(text, 64)
	case *arrow.Decimal128Type:
		return textvalue.Decimal(text, t.Precision, t.Scale)
	case *arrow.Date32Type:
		days, ok := textvalue.Date(text)
		return int64(days), ok
	case *arrow.TimestampType:
		return textvalue.Timestamp(text, nil)
	}
	return nil, false
}

func commitBounds(file commitlog.DataFile, field arrow.Field) expr.Bounds {
	id := schema.FieldID(field)
	i := slices.IndexFunc(file.Columns, func(stats commitlog.ColumnStats) bool { return stats.FieldID == id })
	if id == 0 || i < 0 {
		return expr.Bounds{}
	}
	stats := file.Columns[i]
	bounds := expr.Bounds{NoNulls: stats.Nulls == 0, AllNull: stats.Nulls == file.Rows}
	if field.Type.ID() != arrow.DECIMAL128 { // only the footer knows the scale that the file was written with
		bounds.Min, bounds.Max = parquetread.DecodeBound(field.Type, stats.Min), parquetread.DecodeBound(field.Type, stats.Max)
	}
	return bounds
}

// matchingGroups judges the row groups of a file by its footer. stored gives each input column's place in the file, or -1.
func (s *Scan) matchingGroups(file *parquetread.File, stored []int) (groups []int) {
	for group := range file.RowGroups() {
		if s.mayMatch(func(column int) expr.Bounds {
			if stored[column] < 0 {
				return expr.Bounds{AllNull: true}
			}
			stats := file.Stats(group, stored[column])
			if !sameBounds(file.Schema().Field(stored[column]).Type, s.input.Field(column).Type) {
				stats.Min, stats.Max = nil, nil
			}
			return expr.Bounds{Min: stats.Min, Max: stats.Max, NoNulls: stats.NoNulls, AllNull: stats.AllNull}
		}) {
			groups = append(groups, group)
		}
	}
	return groups
}

// holdingKeys leaves out the row groups that have none of the RecordKeys, where finding that out is less to read than the columns.
func (s *Scan) holdingKeys(file *parquetread.File, groups, columns []int) (holding []int, err error) {
	recordKey := file.Schema().FieldIndices(schema.RecordKey)
	if s.opts.RecordKeys == nil || len(recordKey) == 0 {
		return groups, nil
	}
	for _, group := range groups {
		mayHold, err := file.MayContain(group, recordKey[0], s.opts.RecordKeys, file.StoredBytes(group, columns))
		if err != nil {
			return nil, err
		}
		if mayHold {
			holding = append(holding, group)
		}
	}
	return holding, nil
}

// sameBounds reports whether a bound of the stored type means the same for the present one.
func sameBounds(stored, present arrow.DataType) bool {
	if stored.ID() == arrow.DECIMAL128 && present.ID() == arrow.DECIMAL128 {
		return stored.(arrow.DecimalType).GetScale() == present.(arrow.DecimalType).GetScale()
	}
	return arrow.TypeEqual(stored, present) || stored.ID() == arrow.INT32 && present.ID() == arrow.INT64
}
