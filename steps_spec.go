package ingest

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"ingest/pipeline"
	"ingest/pipeline/spec"
	"ingest/pipeline/transform"
)

// stepNameType is that of a setting that names another step.
var stepNameType = reflect.TypeFor[spec.From]()

// tableKinds returns the steps of a pipeline file that Run coordinates.
func tableKinds() []spec.Kind {
	return []spec.Kind{{
		Name:    "read",
		Doc:     "Reads files, Kafka topics, a table or a PostgreSQL query. The settings from format to skip_lost are for files and Kafka, the last two for a query, and those between for a table.",
		Example: `orders: {read: {path: "in/orders-*.csv", schema: "zip string"}}`,
		New:     func() pipeline.Operator { return new(readStep) },
	}, {
		Name:    "write",
		Doc:     "Writes to a table, or one plain file, which takes only format. Nothing shows until the whole pipeline has succeeded.",
		Example: `out: {from: orders, write: {table: "s3://lake/orders", partition_by: "day=date(ts)"}}`,
		New:     func() pipeline.Operator { return new(writeStep) },
	}}
}

// choice is a kind of step that stands for one of several operators.
type choice interface {
	choose() (pipeline.Operator, error)
}

type readStep struct {
	coordinated
	Path  []string `yaml:"path" doc:"Files, folders, globs or s3:// prefixes, - for standard input, or kafka://HOST:PORT/TOPIC."`
	Table string   `yaml:"table" doc:"A table's path or URL."`
	InputOptions
	ScanOptions
	Postgres string `yaml:"postgres" doc:"A postgres:// URL. PGPASSWORD and its kin fill in what it leaves out."`
	Query    string `yaml:"query" expr:"true" doc:"The SQL to run there, in a read-only transaction."`
}

func (*readStep) Traits() pipeline.Traits { return pipeline.Traits{} }

func (s *readStep) choose() (pipeline.Operator, error) {
	switch {
	case s.Postgres != "" || s.Query != "":
		if s.Postgres == "" || s.Query == "" || len(s.Path) > 0 || s.Table != "" {
			break
		}
		return transform.Postgres{URL: s.Postgres, Query: s.Query},
			cmp.Or(refuseSettings(s.InputOptions, "reading files"), refuseSettings(s.ScanOptions, "reading a table"))
	case len(s.Path) > 0 && s.Table == "":
		return ReadFiles(s.Path, s.InputOptions), refuseSettings(s.ScanOptions, "reading a table")
	case len(s.Path) == 0 && s.Table != "":
		return ReadTable(s.Table, s.ScanOptions), refuseSettings(s.InputOptions, "reading files")
	}
	return nil, errors.New("read takes one of path, table, or postgres with query")
}

type writeStep struct {
	coordinated
	Table string `yaml:"table" doc:"A table's path or URL."`
	WriteOptions
	Path string `yaml:"path" doc:"A file's path or URL."`
	FileOptions
}

func (*writeStep) Traits() pipeline.Traits { return pipeline.Traits{RowByRow: true} }

func (s *writeStep) choose() (pipeline.Operator, error) {
	switch {
	case s.Table != "" && s.Path == "":
		return WriteTable(s.Table, s.WriteOptions), refuseSettings(s.FileOptions, "writing a file")
	case s.Table == "" && s.Path != "":
		return WriteFiles(s.Path, s.FileOptions), refuseSettings(s.WriteOptions, "writing a table")
	}
	return nil, errors.New("write takes either table or path")
}

// refuseSettings fails if any of the settings is given.
func refuseSettings(settings any, purpose string) error {
	for field, value := range reflect.ValueOf(settings).Fields() {
		if name := field.Tag.Get("yaml"); !value.IsZero() {
			return pipeline.SettingError{Setting: name, Err: errors.New("this setting is only for " + purpose)}
		}
	}
	return nil
}

// placeSteps returns the graph with each choice made, and the paths that its host gives it.
func (r *run) placeSteps() (pipeline.Graph, error) {
	graph := r.graph
	graph.Steps = slices.Clone(graph.Steps)
	for i := range graph.Steps {
		step := &graph.Steps[i]
		if kind, ok := step.Operator.(choice); ok {
			var err error
			if step.Operator, err = kind.choose(); err != nil {
				return graph, &pipeline.StepError{Step: step.Name, Err: err}
			}
		}
		var err error
		if step.Operator, err = r.opts.Hosting.place(step.Name, step.Operator); err != nil {
			return graph, &pipeline.StepError{Step: step.Name, Err: err}
		}
	}
	return graph, nil
}

// resolveSteps also gives each table source its options.
func (r *run) resolveSteps() (pipeline.Graph, error) {
	graph, err := r.placeSteps()
	for i, step := range graph.Steps {
		if op, ok := step.Operator.(*readTable); ok {
			graph.Steps[i].Operator = standIn{op, op.preparer(r.opts.Options)}
		}
	}
	return graph, err
}
