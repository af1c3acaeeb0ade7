package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"ingest/internal/storage"
	"ingest/pipeline"
	"ingest/pipeline/source"
	"ingest/pipeline/source/kafka"
)

const (
	formatDebezium = "debezium"
	defaultSettle  = 2 * time.Second
	// heldShare of the memory keeps input that has arrived; the rest of it waits on disk.
	heldShare = 4
	// sampleTime bounds the wait for records to check a pipeline with.
	sampleTime  = 3 * time.Second
	sampleBytes = 1 << 20
)

func isTopic(path string) bool { return strings.HasPrefix(path, kafka.Scheme) }

// checkStreamOptions refuses options that would have no effect on the step's kind of source.
func (op *readFiles) checkStreamOptions() error {
	forKafka := op.Group != "" || op.Start != "" || op.Registry != "" || op.KafkaColumns != nil || op.TLS || op.SASL != "" || op.SkipLost || op.Format == formatDebezium
	switch topics := slices.ContainsFunc(op.Paths, isTopic); {
	case forKafka && !topics:
		return optionErrorf("--group, --start, --registry, --kafka-columns, --tls, --sasl, --skip-lost and --format debezium need a kafka:// source")
	case op.Settle != 0 && !op.Watch, op.Settle < 0:
		return optionErrorf("--settle takes a time such as 5s, and needs --watch")
	case topics && op.Format == "avro" && op.Registry == "":
		return optionErrorf("Avro records need --registry")
	case topics:
		return checkChoice("--format for Kafka", op.Format, "json", "jsonl", "avro", formatDebezium)
	}
	return nil
}

func (l *windowLoader) source() *readFiles {
	return chosen(newLineage(l.graph)[l.step].Operator).(*readFiles)
}

func (l *windowLoader) sourceName() string { return strings.Join(l.source().Paths, " ") }

// openStream starts the endless source. Unless it is for good, it joins no group and looks at no table.
func (l *windowLoader) openStream(ctx context.Context, every time.Duration, bytes int64, forGood bool) (source.Stream, error) {
	op, name := l.source(), l.sourceName()
	_, badFormat := op.formatOptions()
	_, badLimit := op.badRowLimit()
	if err := cmp.Or(op.checkStreamOptions(), badFormat, badLimit); err != nil {
		return nil, err
	}
	lag := func(waiting int64) { l.opts.Events.Lag(name, waiting) }
	if !slices.ContainsFunc(op.Paths, isTopic) {
		opts := source.WatchOptions{Storage: storage.Options{Profile: l.opts.SourceProfile}, Every: every, Bytes: bytes, Logger: l.opts.Logger, Waiting: lag}
		if forGood {
			opts.Settle = cmp.Or(op.Settle, defaultSettle)
		}
		return source.NewWatcher(ctx, op.Paths, opts)
	}
	engine := l.opts.Engine
	config := kafka.Config{
		URLs: op.Paths, Start: cmp.Or(op.Start, kafka.Earliest), SkipLost: op.SkipLost, TLS: op.TLS, SASL: op.SASL,
		Registry: op.Registry, Columns: op.KafkaColumns, Debezium: op.Format == formatDebezium, WithPosition: l.withPosition,
		Every: every, Bytes: bytes, Holding: source.NewHolding(engine.Budget, engine.Spill, engine.Budget.Limit()/heldShare), Logger: l.opts.Logger, Lag: lag,
		Positions: func(_ context.Context, keys []string) ([][]source.Position, error) {
			return slices.Repeat([][]source.Position{{{}}}, len(keys)), nil
		},
	}
	if err := config.Validate(); err != nil {
		return nil, &OptionError{err}
	}
	if forGood {
		config.Group, config.Positions = cmp.Or(op.Group, l.defaultGroup()), l.positionReader()
	} else {
		config.Start = kafka.Earliest
	}
	return kafka.NewConsumer(ctx, config)
}

// defaultGroup is the same for processes that write the same tables, and no others.
func (l *windowLoader) defaultGroup() string {
	var tables []string
	for _, t := range l.targets {
		tables = append(tables, entryKey(t.opts.ID, t.table.Location()))
	}
	slices.Sort(tables)
	return fmt.Sprintf("ingest-%s-%08x", path.Base(tables[0]), uint32(xxh3.HashString(strings.Join(tables, "\n"))))
}

// positionReader opens the tables anew, as it runs beside the commits that may create them.
func (l *windowLoader) positionReader() func(context.Context, []string) ([][]source.Position, error) {
	tables := make([]*Table, len(l.targets))
	return func(ctx context.Context, partitions []string) (_ [][]source.Position, err error) {
		positions := make([][]source.Position, len(partitions))
		for i := range positions {
			positions[i] = make([]source.Position, len(tables))
		}
		for at, t := range l.targets {
			if tables[at] == nil {
				if tables[at], err = Open(ctx, t.table.Location(), l.opts.Options); errors.Is(err, ErrNoTable) {
					continue
				} else if err != nil {
					return nil, err
				}
			}
			keys := make([]string, len(partitions))
			for i, partition := range partitions {
				keys[i] = entryKey(t.opts.ID, partition)
			}
			progress, err := tables[at].log.Progress(ctx, keys)
			if err != nil {
				return nil, err
			}
			for i := range progress {
				positions[i][at] = positionOf(progress[i])
			}
		}
		return positions, nil
	}
}

// errNoSample means that an endless source has nothing yet.
var errNoSample = errors.New("the source has no rows yet")

// withCheckingRun lends out a run that changes nothing. An endless source gives it its first rows.
func withCheckingRun(ctx context.Context, graph pipeline.Graph, opts RunOptions, use func(*run) error) error {
	check := func(r *run) error {
		r.checking = true
		defer r.close(ctx)
		if err := r.open(ctx); err != nil {
			return err
		}
		return use(r)
	}
	step := endlessStep(graph)
	if step == "" {
		return check(&run{graph: graph, opts: opts})
	} else if err := checkEndless(graph, step); err != nil {
		return err
	}
	l, err := newWindowLoader(ctx, graph, step, opts, true)
	if err != nil {
		return err
	}
	stream, err := l.openStream(ctx, sampleTime/10, sampleBytes, false)
	if err != nil {
		return &pipeline.StepError{Step: step, Err: err}
	}
	defer stream.Close()
	sampling, stop := context.WithTimeout(ctx, sampleTime)
	defer stop()
	result := errNoSample
	err = eachWindow(sampling, stream, func(window *source.Window) error {
		if !window.Empty && errors.Is(result, errNoSample) {
			stop()
			r, err := l.newRun(window, window.Parts)
			if result = err; err == nil {
				result = check(r)
			}
		}
		return nil
	})
	return cmp.Or(err, result)
}
