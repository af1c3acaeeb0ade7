package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/pipeline"
)

// InputOptions says how to read files. The zero value detects what can be detected.
type InputOptions struct {
	Format       string   `yaml:"format" json:"format,omitempty" doc:"csv, tsv, json, jsonl, parquet, avro or arrow; by default the file's name or content decides. For Kafka also debezium."`
	Schema       string   `yaml:"schema" json:"schema,omitempty" doc:"The types of some or all columns, as in 'id bigint, price decimal(9,2)'."`
	Delimiter    string   `yaml:"delimiter" json:"delimiter,omitempty" doc:"The character between fields, or 'tab'."`
	NoHeader     bool     `yaml:"no_header" json:"no_header,omitempty" doc:"The first row holds values, not names."`
	NoQuotes     bool     `yaml:"no_quotes" json:"no_quotes,omitempty" doc:"A quote is an ordinary character."`
	SkipLines    *int     `yaml:"skip_lines" json:"skip_lines,omitempty" doc:"The number of lines above the header."`
	Null         []string `yaml:"null" json:"null,omitempty" doc:"Texts that mean null, besides an empty, unquoted field."`
	Encoding     string   `yaml:"encoding" json:"encoding,omitempty" doc:"The text encoding, such as windows-1252; UTF-8 and UTF-16 need none."`
	Timezone     string   `yaml:"timezone" json:"timezone,omitempty" default:"UTC" doc:"The zone of timestamps that name none, such as Europe/Berlin."`
	DecimalMark  string   `yaml:"decimal_mark" json:"decimal_mark,omitempty" doc:"'.' or ',', where the values leave it open."`
	DateOrder    string   `yaml:"date_order" json:"date_order,omitempty" doc:"dmy or mdy, for dates such as 01/02/2025."`
	MaxExpansion int      `yaml:"max_expansion" json:"max_expansion,omitempty" doc:"How many times its own size a compressed file may hold."`
	OnBadRow     string   `yaml:"on_bad_row" json:"on_bad_row,omitempty" enum:"fail,quarantine" default:"fail" doc:"Whether a bad row fails the load, or is kept beside the table."`
	MaxBadRows   string   `yaml:"max_bad_rows" json:"max_bad_rows,omitempty" default:"10%" doc:"How many rows of one file may be quarantined: a count or a percentage."`
	AllowEmpty   bool     `yaml:"allow_empty" json:"allow_empty,omitempty" doc:"It is no error if no file matches, or all are empty."`

	Watch  bool          `yaml:"watch" json:"watch,omitempty" doc:"Go on loading the files that appear at the paths."`
	Settle time.Duration `yaml:"settle" json:"settle_ns,omitempty" default:"2s" doc:"How long a watched local file must stay unchanged before it is taken."`

	Group        string   `yaml:"group" json:"group,omitempty" doc:"The Kafka consumer group; by default one named after the table."`
	Start        string   `yaml:"start" json:"start,omitempty" default:"earliest" doc:"Where a partition that is not yet loaded starts: earliest, latest or an RFC 3339 time."`
	Registry     string   `yaml:"registry" json:"registry,omitempty" doc:"The URL of a schema registry, for Avro records."`
	KafkaColumns []string `yaml:"kafka_columns" json:"kafka_columns,omitempty" doc:"What to add of each record: topic, partition, offset, time, key, headers, key_bytes or header_bytes."`
	TLS          bool     `yaml:"tls" json:"tls,omitempty" doc:"Reach the brokers through TLS."`
	SASL         string   `yaml:"sasl" json:"sasl,omitempty" enum:"plain,scram-sha-256,scram-sha-512" doc:"Log in to the brokers with KAFKA_USERNAME and KAFKA_PASSWORD."`
	SkipLost     bool     `yaml:"skip_lost" json:"skip_lost,omitempty" doc:"Go on if Kafka no longer has the records that come next."`
}

// WriteOptions says how to write to a table.
type WriteOptions struct {
	PartitionBy string   `yaml:"partition_by" json:"partition_by,omitempty" doc:"Columns and named expressions that partition a new table, as in 'region, day=date(ts)'."`
	Op          string   `yaml:"op" json:"op,omitempty" enum:"bulk_insert,insert,upsert,overwrite" doc:"How rows enter the table; by default bulk_insert, and upsert if the table has a key."`
	Key         []string `yaml:"key" json:"key,omitempty" doc:"The columns that identify a row of a new table."`
	OrderBy     string   `yaml:"order_by" json:"order_by,omitempty" doc:"The column of a new table whose greatest value marks a row's latest state."`
	DeleteWhen  string   `yaml:"delete_when" json:"delete_when,omitempty" expr:"true" doc:"An upsert deletes the keys of the rows for which this condition is true."`
	WholeTable  bool     `yaml:"whole_table" json:"whole_table,omitempty" doc:"An overwrite replaces every partition, not only those that the input touches."`
	Lock        string   `yaml:"lock" json:"lock,omitempty" default:"storage" doc:"A new table's lock provider: storage, none, in-process, dynamodb://TABLE or postgres://USER@HOST/DB."`
	Compression string   `yaml:"compression" json:"compression,omitempty" enum:"snappy,zstd,gzip,none" doc:"The codec of these data files, and a new table's default."`
	Evolve      bool     `yaml:"evolve" json:"evolve,omitempty" doc:"Add the input's new columns to the table, and widen types where Hudi allows it."`
	OnChanged   string   `yaml:"on_changed" json:"on_changed,omitempty" enum:"fail,skip,replace" default:"fail" doc:"What to do with a loaded file that has changed since."`
	Again       bool     `yaml:"again" json:"again,omitempty" doc:"Load input even if it was loaded before."`
	ID          string   `yaml:"id" json:"id,omitempty" doc:"Keeps this load's progress apart from others'. Input with no name is loaded once per id."`
	Services    string   `yaml:"services" json:"services,omitempty" enum:"auto,on,off" default:"auto" doc:"Whether this process cleans, archives and clusters the table."`
}

// ReadFiles returns a source of the rows in files, folders, globs, s3:// prefixes, or "-" for
// standard input. Where its rows reach a table one by one, it reads only files that the table lacks.
// With InputOptions.Watch, or paths of the form kafka://HOST:PORT/TOPIC, it never ends.
func ReadFiles(paths []string, opts InputOptions) pipeline.Operator {
	return &readFiles{Paths: paths, InputOptions: opts}
}

// WriteTable returns a step that writes its input to a table, which it creates if need be.
func WriteTable(location string, opts WriteOptions) pipeline.Operator {
	return &writeTable{Location: location, WriteOptions: opts}
}

// FileOptions says how to write a plain file.
type FileOptions struct {
	Format string `yaml:"format" enum:"csv,jsonl,parquet,arrow" doc:"The format of a file; by default its name decides."`
}

// WriteFiles returns a step that writes its input to a file, local or on S3.
// The file appears, or is replaced, only once the whole pipeline has succeeded.
func WriteFiles(path string, opts FileOptions) pipeline.Operator {
	return &writeFile{Path: path, FileOptions: opts}
}

type readFiles struct {
	coordinated
	Paths []string
	InputOptions
	// window, if set, takes the place of the paths.
	window *windowInput
}

func (op *readFiles) Traits() pipeline.Traits {
	return pipeline.Traits{Parallel: true, Endless: op.Watch || slices.ContainsFunc(op.Paths, isTopic)}
}

type writeTable struct {
	coordinated
	Location string
	WriteOptions
	// table is set when the caller has the table open.
	table *Table
}

func (*writeTable) Traits() pipeline.Traits { return pipeline.Traits{Parallel: true, RowByRow: true} }

type writeFile struct {
	coordinated
	Path string
	FileOptions
}

func (*writeFile) Traits() pipeline.Traits { return pipeline.Traits{NeedsEnd: true} }

// coordinated marks the operators that Run replaces with ones that share its claims and commits.
type coordinated struct{}

func (coordinated) Prepare(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error) {
	return nil, errors.New("a pipeline that reads files or writes tables or files is run with ingest.Run")
}

// prepareFunc prepares one step for one attempt.
type prepareFunc func(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error)

// standIn takes the place of a coordinated operator.
type standIn struct {
	pipeline.Operator
	prepare prepareFunc
}

func (s standIn) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return s.prepare(ctx, env, inputs)
}
