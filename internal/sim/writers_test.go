package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/schema"
	"ingest/internal/storage/storetest"
)

// maxReplays bounds a writer's tries at one load; a weather may abort them all.
const maxReplays = 4

// sourceKeys are the inputs that writers share. Each has sourceLength pieces, to be loaded in order, once.
var sourceKeys = []string{"a.csv", "b.csv", "c.csv"}

const sourceLength = 2

var (
	baseSchema = mustParse("id bigint, p string")
	// Two of the columns that writers add clash.
	addedColumns = []*arrow.Schema{mustParse("x bigint"), mustParse("x string"), mustParse("y bigint"), mustParse("z string")}
	avroTypes    = map[arrow.Type]string{arrow.INT64: "long", arrow.STRING: "string"}
)

func mustParse(text string) *arrow.Schema {
	parsed, err := schema.Parse(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// open creates or opens the table, as every load does. It returns nil if the process gets nowhere.
func (p *process) open() *commitlog.Log {
	definition := commitlog.Definition{
		Schema: baseSchema, Partitions: []commitlog.Partition{{Column: "p"}},
		Settings: commitlog.Settings{ClusterEvery: 2, Retention: p.world.weather.retention, WriterTimeout: writerTimeout},
	}
	for range maxReplays {
		log, err := commitlog.Create(p.ctx, p, definition, p.options)
		if p.succeeded("create", err) {
			return log
		}
	}
	return nil
}

// load is what a writer wants in the table.
type load struct {
	name    string
	files   int      // if it has no keys
	keys    []string // the next piece of each
	adds    int      // one more than an index of addedColumns, or 0
	overlap bool
	ahead   bool // it is one of a burst
	givesUp bool // on a bad row, after staging
}

// mix says which kinds of load a run has.
type mix struct{ keys, columns, edits bool }

func (p *process) planLoad(number int, m mix) load {
	l := load{name: fmt.Sprintf("%s-%d", p.name, number), files: pick(p.rng, 1, 1, 2, 3), overlap: p.rng.IntN(2) == 0, givesUp: p.rng.Float64() < p.world.weather.badInput}
	if m.keys && p.rng.IntN(4) > 0 {
		first := p.rng.IntN(len(sourceKeys))
		l.keys = sourceKeys[first : first+1+p.rng.IntN(len(sourceKeys)-first)]
	}
	if m.columns && p.rng.IntN(2) == 0 {
		l.adds = 1 + p.rng.IntN(len(addedColumns))
	}
	return l
}

// commit runs a load to its end, replaying it as the product does, and reports whether it was acknowledged.
func (p *process) commit(log *commitlog.Log, l load) bool {
	for range maxReplays {
		err := p.tryCommit(log, l)
		if p.succeeded(l.name, err, commitlog.ErrAborted, commitlog.ErrSchemaChanged, errBadInput) {
			return true
		}
		if _, unknown := errors.AsType[*commitlog.UnknownError](err); p.crashed || errors.Is(err, errBadInput) || unknown && l.keys == nil {
			break
		}
	}
	return false
}

var errBadInput = errors.New("the input does not fit")

func (p *process) tryCommit(log *commitlog.Log, l load) error {
	wants, err := p.wantedPieces(log, l.keys)
	if err != nil || l.keys != nil && wants == nil {
		return err
	}
	tx, err := log.Begin(p.ctx, commitlog.TxOptions{Overlap: l.overlap, Ahead: l.ahead})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Abort(p.ctx) }()

	var change commitlog.Change
	var inputs, busy []string
	if l.keys == nil {
		for file := range l.files {
			inputs = append(inputs, fmt.Sprintf("%s/%d", l.name, file))
		}
	} else if change.Sources, busy, err = claim(p.ctx, tx, wants); err != nil {
		return err
	}
	for _, source := range change.Sources {
		inputs = append(inputs, pieceName(source.Key, source.Progress.Seq))
	}
	if inputs == nil {
		_ = tx.Abort(p.ctx)
		p.world.counts["lost claim"]++
		return log.Wait(p.ctx, busy)
	}
	return p.write(tx, l, change, inputs)
}

func pieceName(key string, seq int64) string { return fmt.Sprintf("%s#%d", key, seq) }

// wantedPieces also checks that progress covers every piece that was acknowledged.
func (p *process) wantedPieces(log *commitlog.Log, keys []string) (wants []commitlog.Want, err error) {
	if keys == nil {
		return nil, nil
	}
	m := p.world.model
	promised := m.promised()
	progress, err := log.Progress(p.ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		next := pieceName(key, progress[i].Seq+1)
		if slices.ContainsFunc(m.rows, func(r row) bool { return r.input == next && slices.Contains(promised, r.write) }) {
			return nil, broken(fmt.Errorf("the progress leaves out %s", next))
		}
		if progress[i].Seq < sourceLength {
			wants = append(wants, commitlog.Want{Key: key, Seq: progress[i].Seq})
		}
	}
	return wants, nil
}

func claim(ctx context.Context, tx *commitlog.Tx, wants []commitlog.Want) (won []commitlog.Source, busy []string, err error) {
	claims, err := tx.Claim(ctx, wants)
	for i, c := range claims {
		switch key := wants[i].Key; c.State {
		case commitlog.Won:
			won = append(won, commitlog.Source{Name: key, Key: key, Progress: commitlog.Progress{Seq: wants[i].Seq + 1}})
		case commitlog.Busy:
			busy = append(busy, key)
		}
	}
	return won, busy, err
}

// write stages a file of one row for each input, and commits them.
func (p *process) write(tx *commitlog.Tx, l load, change commitlog.Change, inputs []string) error {
	if p.crashed {
		return errCrashed
	}
	w := p.world.model.newWrite(l.name, tx.Instant(), inputs...)
	if l.adds > 0 {
		added := addedColumns[l.adds-1]
		merged, err := schema.Merge(tx.Schema(), added)
		if err != nil {
			return fmt.Errorf("%w: %w", errBadInput, err)
		}
		name := added.Field(0).Name
		change.Schema, w.column = merged, column{name, avroTypes[added.Field(0).Type.ID()], schema.FieldID(merged.Field(merged.FieldIndices(name)[0]))}
	}
	err := p.stageAndCommit(tx, l, change, w)
	p.tell(w, err)
	return err
}

// tell records what a writer was told of its commit.
func (p *process) tell(w *write, err error) {
	_, unknown := errors.AsType[*commitlog.UnknownError](err)
	switch {
	case p.crashed:
	case unknown:
		p.world.counts["unknown outcome"]++
	case err != nil:
		p.world.counts["failed commit"]++
		w.report = failed
	default:
		p.world.trace("%-9s %s is acknowledged", p.name, w.name)
		p.world.counts["acknowledged commit"]++
		w.report = acknowledged
	}
	p.world.model.stale = true
}

func (p *process) stageAndCommit(tx *commitlog.Tx, l load, change commitlog.Change, w *write) error {
	for i, index := range w.rows {
		group := commitlog.DataFile{Partition: fmt.Sprint("p=", i%2)}
		// The product's name lets the upload that was opened ahead fit. The model knows a file
		// by its name alone, so an attempt whose time an earlier one had gets another.
		id := hudi.NewFileID(tx.Instant(), group.Partition, i/2)
		if _, taken := p.world.model.files[hudi.BaseFilePath(group.Partition, id, tx.Instant())]; l.ahead && !taken {
			group.FileID = id
		}
		file, err := p.stage(p.ctx, tx, group, []int{index})
		if err != nil {
			return err
		}
		change.Files = append(change.Files, file)
	}
	if l.givesUp {
		return errBadInput
	}
	return tx.Commit(p.ctx, change)
}

// stage writes a file that stands for some rows of the model. No Parquet is needed to judge the protocol.
// It is a new version of group if that has an id.
func (p *process) stage(ctx context.Context, tx *commitlog.Tx, group commitlog.DataFile, rows []int) (commitlog.DataFile, error) {
	files := p.world.model.files
	file := commitlog.DataFile{Partition: group.Partition, FileID: cmp.Or(group.FileID, fmt.Sprint("f", len(files))), Instant: tx.Instant(), Rows: int64(len(rows))}
	file.Path = hudi.BaseFilePath(file.Partition, file.FileID, tx.Instant())
	files[file.Path] = stagedFile{rows, avroTypes[tx.Schema().Field(0).Type.ID()]}
	upload, err := tx.Stage(ctx, file.Path)
	if err != nil {
		return file, err
	}
	size, err := fmt.Fprint(upload, rows)
	if file.Bytes = int64(size); err == nil {
		file.Ticket, err = upload.Finish()
	}
	if err != nil {
		_ = upload.Abort()
	}
	return file, err
}

// writer makes a few loads, with or without running the services beside them.
func writer(loads int, m mix, withServices bool) func(*process) {
	return func(p *process) {
		log := p.open()
		for number := 0; log != nil && number < loads && p.rest(2); number++ {
			stop := func() {}
			if withServices {
				stop = p.startServices(log)
			}
			p.commit(log, p.planLoad(number, m))
			stop()
		}
	}
}

// streamer makes loads with no rest between them, so that each begins the next.
func streamer(loads int, m mix) func(*process) {
	return func(p *process) {
		log := p.open()
		if log == nil || !p.rest(4) {
			return
		}
		p.steady = true
		for number := 0; number < loads && !p.crashed; number++ {
			l := p.planLoad(number, m)
			if p.rng.IntN(6) > 0 {
				l = load{name: l.name, files: 1}
			}
			l.overlap, l.ahead = true, true
			p.commit(log, l)
		}
		if p.rng.IntN(2) == 0 {
			log.Rest()
		}
	}
}

// requestBudget is the cost of a one-file commit to a known partition.
const requestBudget = 8

// loner checks that an append needs nobody else: it commits while all others stand still, wherever they are.
func loner(p *process) {
	w, log := p.world, p.open()
	if log == nil || !p.commit(log, load{name: p.name + "-0", files: 1}) || !p.rest(6) {
		return
	}
	_ = p.sleep(p.ctx, w.weather.latency*3) // let the others get into the middle of something
	w.solo = p
	p.TakeTrace()
	done := p.commit(log, load{name: p.name + "-1", files: 1})
	trace := p.TakeTrace()
	w.solo = nil
	instants := 0
	for _, request := range trace {
		if request.Op == storetest.Create && strings.HasSuffix(request.Key, ".requested") {
			instants++
		}
	}
	// Clearing the mark of another's hidden schema is no part of a plain append.
	plain := instants == 1 && !slices.ContainsFunc(trace, func(r storetest.Request) bool {
		return r.Op == storetest.Swap && strings.HasSuffix(r.Key, "/head")
	})
	trace = slices.DeleteFunc(trace, func(r storetest.Request) bool { return strings.Contains(r.Key, ".heartbeat/") })
	switch {
	case p.crashed:
	case !done:
		w.check(errors.New("an append failed while everybody else stood still"))
	case plain && !*wrongDataOnly && len(trace) > requestBudget:
		w.check(fmt.Errorf("an append took %d requests: %v", len(trace), trace))
	case plain:
		w.counts["lone append"]++
	}
}
