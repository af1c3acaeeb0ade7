package sim

import (
	"fmt"
	"slices"

	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

// report is what a writer was told of its commit.
type report int

const (
	noReport report = iota // yet, or ever if it crashed or the outcome was unknown
	acknowledged
	failed
)

// write is one try to commit some rows.
type write struct {
	name    string
	instant string
	rows    []int // indexes of the model's rows; these last, so they show whether it was committed
	// An edit also puts rows that later ones may take away, and removes those that it found.
	puts, removes []int
	column        column
	report        report
	shown         bool // a reader has seen it
}

// column is one that a write adds to the schema.
type column struct {
	name, avroType string
	id             int32
}

// row is a row as one write staged it. Every try to load the same input has the same input name.
type row struct {
	write *write
	input string
}

// stagedFile is what a data file stands for.
type stagedFile struct {
	rows   []int
	idType string // in Avro's words
}

// model is the record of what writers were told, held against what Hudi's readers see.
type model struct {
	store   *storetest.Memory
	writes  []*write
	rows    []row
	files   map[string]stagedFile // by path
	stale   bool                  // something has changed since the last check
	started bool                  // the table has a commit

	listing []storage.Info
	commits map[storage.Version]*commitFile
	schemas map[string]map[string]string
}

func newModel(store *storetest.Memory) *model {
	return &model{
		store: store, files: map[string]stagedFile{},
		commits: map[storage.Version]*commitFile{}, schemas: map[string]map[string]string{},
	}
}

// checkPromises reads the table as Spark and Trino would at this moment.
func (m *model) checkPromises() error {
	if !m.stale {
		return nil
	}
	m.stale = false
	t, err := m.readTimeline()
	if err != nil {
		return err
	}
	m.started = m.started || len(t.completed) > 0
	files, _ := m.visibleFiles(t)
	seen, err := m.judge(files, m.promised())
	if err != nil || len(seen) == 0 {
		return err
	}
	columns, err := m.columns(t)
	for _, file := range files {
		if written := m.files[file].idType; err == nil && written != columns["id"] {
			return fmt.Errorf("%s holds id as %s, but the newest commit has %v", file, written, columns)
		}
	}
	for _, w := range seen {
		w.shown = true
		if c := w.column; err == nil && columns[c.name] != c.avroType {
			return fmt.Errorf("%s wrote column %s as %s, but the newest commit has %v", w.name, c.name, c.avroType, columns)
		}
	}
	return err
}

// promised returns the writes that every reader must see from now on.
func (m *model) promised() []*write {
	return slices.DeleteFunc(slices.Clone(m.writes), func(w *write) bool { return w.report != acknowledged && !w.shown })
}

// judge holds one reading of the table against the promises, and returns the writes in it.
func (m *model) judge(files []string, promised []*write) (seen []*write, err error) {
	read := make([]bool, len(m.rows))
	inputs := make(map[string]*write, len(m.rows))
	for _, file := range files {
		for _, index := range m.files[file].rows {
			r := m.rows[index]
			if other := inputs[r.input]; other != nil {
				return nil, fmt.Errorf("row %s is there twice: from %s, and from %s in %s", r.input, other.name, r.write.name, file)
			}
			read[index], inputs[r.input] = true, r.write
		}
	}
	for _, w := range m.writes {
		count := 0
		for _, index := range w.rows {
			if read[index] {
				count++
			}
		}
		switch {
		case count == 0 && slices.Contains(promised, w):
			return nil, fmt.Errorf("the rows of %s are lost", w.name)
		case count == 0:
		case w.report == failed:
			return nil, fmt.Errorf("%s was reported as failed, and shows rows", w.name)
		case count < len(w.rows):
			return nil, fmt.Errorf("%s shows %d of its %d rows", w.name, count, len(w.rows))
		default:
			seen = append(seen, w)
		}
	}
	return seen, m.checkSerial(seen, read)
}

// checkSerial compares the keyed rows with what the edits would leave if they ran one after another.
func (m *model) checkSerial(seen []*write, read []bool) error {
	copies := make([]int, len(m.rows))
	for _, w := range seen {
		for _, index := range slices.Concat(w.rows, w.puts) {
			copies[index]++
		}
		for _, index := range w.removes {
			copies[index]--
		}
	}
	for index, n := range copies {
		switch r := m.rows[index]; {
		case n < 0:
			return fmt.Errorf("an update is lost: two edits replaced %s of %s, or one without it", r.input, r.write.name)
		case (n == 1) != read[index]:
			return fmt.Errorf("%s of %s is read: %t, but a serial run leaves %d of it", r.input, r.write.name, read[index], n)
		}
	}
	return nil
}

// newWrite records a write with one lasting row for each input.
func (m *model) newWrite(name, instant string, inputs ...string) *write {
	w := &write{name: name + " at " + instant, instant: instant}
	for _, input := range inputs {
		w.rows = append(w.rows, m.newRow(w, input))
	}
	m.writes = append(m.writes, w)
	return w
}

func (m *model) newRow(w *write, input string) int {
	m.rows = append(m.rows, row{w, input})
	return len(m.rows) - 1
}
