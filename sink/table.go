package sink

import (
	"ingest/commitlog"
	"ingest/internal/format/parquetwrite"
)

// OptionsFor returns the options that a table and a transaction decide. The caller adds a Budget.
func OptionsFor(log *commitlog.Log, tx *commitlog.Tx) Options {
	settings, layout := log.Settings().WithDefaults(), log.Layout()
	opts := Options{
		Schema: tx.Schema(), Instant: tx.Instant(), Stage: tx.Stage,
		FileBytes: settings.FileBytes, Compression: parquetwrite.Compression(settings.Compression),
		Key: log.Key(), Style: Style{BareFolders: !layout.HiveStyle, Unescaped: !layout.URLEncode, NamedKey: layout.ComplexKeys},
	}
	for _, partition := range log.Partitions() {
		opts.PartitionBy = append(opts.PartitionBy, partition.Column)
	}
	return opts
}
