package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"ingest"
	"ingest/pipeline"
)

// shownAfterEnd is how long a pipeline stays on the page. One with an endless source runs once for each commit.
const shownAfterEnd = 5 * time.Minute

// monitor keeps what the process's loads tell it.
type monitor struct {
	metrics *metrics

	mu      sync.Mutex
	tables  map[string]*watchedTable // by location
	outages map[string]error
	lags    map[string]int64
	running map[*pipeline.Prepared]bool
	ended   map[string]pipelineView // by name
}

type watchedTable struct {
	*ingest.Table
	overview cached[ingest.Overview]
	services cached[ingest.ServicesStatus]
}

// pipelineView is a pipeline as the page draws it.
type pipelineView struct {
	Name  string                 `json:"name"`
	Ended time.Time              `json:"ended,omitzero"`
	Steps []pipeline.StepFigures `json:"steps"`
	Hops  []pipeline.HopFigures  `json:"hops"`
}

func viewOf(run *pipeline.Prepared) pipelineView {
	return pipelineView{Name: run.Graph().Name, Steps: run.Figures(), Hops: append([]pipeline.HopFigures{}, run.Hops()...)}
}

func newMonitor() *monitor {
	m := &monitor{tables: map[string]*watchedTable{}, outages: map[string]error{}, lags: map[string]int64{},
		running: map[*pipeline.Prepared]bool{}, ended: map[string]pipelineView{}}
	m.metrics = newMetrics(m)
	return m
}

func (m *monitor) events() *ingest.Events {
	return &ingest.Events{
		Table:   func(t *ingest.Table) { m.watch(t) },
		Commit:  m.metrics.countCommit,
		Refused: func(source string) { m.metrics.refused.WithLabelValues(asLabel(source)).Inc() },
		Lag: func(source string, waiting int64) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.lags[source] = waiting
		},
		Outage: func(table string, err error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if delete(m.outages, table); err != nil && len(m.outages) < maxOpenTables {
				m.outages[table] = err
			}
		},
	}
}

func (m *monitor) watch(table *ingest.Table) *watchedTable {
	m.mu.Lock()
	defer m.mu.Unlock()
	watched := m.tables[table.Location()]
	if watched == nil || watched.Table != table {
		if watched = (&watchedTable{Table: table}); len(m.tables) < maxOpenTables {
			m.tables[table.Location()] = watched
		}
	}
	return watched
}

func (m *monitor) watched() map[string]*watchedTable {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.tables)
}

func (m *monitor) hook(_ context.Context, event pipeline.Event) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch event.Point {
	case pipeline.Start:
		m.running[event.Run] = true
	case pipeline.Finish:
		view := viewOf(event.Run)
		view.Ended = time.Now()
		maps.DeleteFunc(m.ended, func(_ string, earlier pipelineView) bool { return time.Since(earlier.Ended) > shownAfterEnd })
		m.ended[view.Name] = view
		delete(m.running, event.Run)
		for _, step := range view.Steps {
			m.metrics.spilled.Add(float64(step.BytesSpilled))
		}
	}
	return nil
}

// pipelines returns those that run, and the last run of the others.
func (m *monitor) pipelines() []pipelineView {
	m.mu.Lock()
	defer m.mu.Unlock()
	views, resting := []pipelineView{}, maps.Clone(m.ended)
	for run := range m.running {
		views = append(views, viewOf(run))
		delete(resting, run.Graph().Name)
	}
	views = slices.AppendSeq(views, maps.Values(resting))
	slices.SortFunc(views, func(a, b pipelineView) int { return cmp.Compare(a.Name, b.Name) })
	return views
}

// troubles returns the lag of each source, and the cause of each table's outage.
func (m *monitor) troubles() (lags map[string]int64, outages map[string]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	outages = map[string]string{}
	for table, err := range m.outages {
		outages[table] = err.Error()
	}
	return maps.Clone(m.lags), outages
}
