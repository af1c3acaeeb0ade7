package server

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ingest"
)

// backlogTimeout keeps a scrape within Prometheus's default time-out while the store is away.
const backlogTimeout = 3 * time.Second

type metrics struct {
	monitor  *monitor
	registry *prometheus.Registry

	rows, rejected, bytes, refused *prometheus.CounterVec
	commitTime                     *prometheus.HistogramVec
	spilled                        prometheus.Counter
	lag, outage, backlog, round    *prometheus.Desc
}

func newMetrics(monitor *monitor) *metrics {
	m := &metrics{monitor: monitor, registry: prometheus.NewRegistry()}
	in := promauto.With(m.registry)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return in.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m.rows = counter("ingest_rows_total", "Rows committed.", "table")
	m.rejected = counter("ingest_rejected_rows_total", "Rows quarantined.", "table")
	m.bytes = counter("ingest_written_bytes_total", "Bytes of data files committed.", "table")
	m.refused = counter("ingest_refused_total", "Watched files and requests that could not be loaded as they were.", "source")
	m.commitTime = in.NewHistogramVec(prometheus.HistogramOpts{Name: "ingest_commit_seconds",
		Help: "Time from when a commit began to read until it was acknowledged.", Buckets: prometheus.ExponentialBuckets(0.005, 2, 15)}, []string{"table"})
	m.spilled = in.NewCounter(prometheus.CounterOpts{Name: "ingest_spilled_bytes_total", Help: "Bytes that steps and hops put on disk."})
	m.lag = prometheus.NewDesc("ingest_source_lag", "Records of this process's Kafka partitions, or files seen, that are not yet loaded.", []string{"source"}, nil)
	m.outage = prometheus.NewDesc("ingest_table_outage", "1 while the last try to write the table has failed.", []string{"table"}, nil)
	m.backlog = prometheus.NewDesc("ingest_services_backlog", "Commits that wait for a table service.", []string{"table", "kind"}, nil)
	m.round = prometheus.NewDesc("ingest_services_last_round_timestamp_seconds", "When any process last ran the table's services.", []string{"table"}, nil)
	m.registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func (m *metrics) countCommit(commit ingest.CommitEvent) {
	table := asLabel(commit.Table)
	m.rows.WithLabelValues(table).Add(float64(commit.Rows))
	m.rejected.WithLabelValues(table).Add(float64(commit.RejectedRows))
	m.bytes.WithLabelValues(table).Add(float64(commit.Bytes))
	m.commitTime.WithLabelValues(table).Observe(commit.Took.Seconds())
}

func (m *metrics) countRequests(next http.Handler) http.Handler {
	requests := promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: "ingest_http_requests_total", Help: "Requests to write rows."}, []string{"code"})
	return promhttp.InstrumentHandlerCounter(requests, next)
}

func (m *metrics) watchQueue(bytes *atomic.Int64) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "ingest_http_queued_bytes", Help: "Bytes of requests that wait for a commit."},
		func() float64 { return float64(bytes.Load()) })
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.lag, m.outage, m.backlog, m.round} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...); err == nil {
			out <- metric
		}
	}
	lags, outages := m.monitor.troubles()
	for source, waiting := range lags {
		gauge(m.lag, waiting, source)
	}
	ctx, cancel := context.WithTimeout(context.Background(), backlogTimeout)
	defer cancel()
	var looking sync.WaitGroup
	for location, table := range m.monitor.watched() {
		gauge(m.outage, min(int64(len(outages[location])), 1), location)
		looking.Go(func() {
			status, err := table.services.get(ctx, table.ServicesStatus)
			if err != nil {
				return
			}
			gauge(m.backlog, int64(status.Unsettled), location, "unsettled")
			gauge(m.backlog, int64(status.Unclustered), location, "unclustered")
			gauge(m.backlog, int64(status.AwaitingClean), location, "awaiting_clean")
			gauge(m.round, max(status.LastRound.Unix(), 0), location)
		})
	}
	looking.Wait()
}

// asLabel makes text of a path, which need not be any.
func asLabel(path string) string { return strings.ToValidUTF8(path, "?") }
