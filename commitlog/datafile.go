package commitlog

import "ingest/internal/storage"

// DataFile is one Parquet base file of a table.
type DataFile struct {
	Partition string // its folder, empty at the table's root
	FileID    string
	Path      string // from the table's root
	Instant   string // of the commit that wrote it
	Bytes     int64
	Rows      int64 // -1 if only the file's footer knows
	Columns   []ColumnStats
	// Ticket reveals the file. It is set only while the file is staged.
	Ticket storage.Ticket
}

// ColumnStats bounds one leaf column of a file.
type ColumnStats struct {
	FieldID int32 `json:"id"`
	Nulls   int64 `json:"nulls"`
	// Min and Max are encoded as in Parquet's statistics, and nil where no bound is known.
	Min []byte `json:"min"`
	Max []byte `json:"max"`
}
