package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"ingest/internal/jobs"
)

// HasToken reports whether clients must show a token, without which none may submit a job.
func (s *Server) HasToken() bool { return s.opts.Token != "" }

// TakeJobs serves the job API of a queue. Jobs of the remote engine get remoteType.
func (s *Server) TakeJobs(queue *jobs.Queue, remoteType string) {
	s.mountJobs(queue, remoteType, s.refusalWithoutToken())
}

// LackJobs answers the job API with why there is no queue.
func (s *Server) LackJobs(cause error) {
	refusal := s.refusalWithoutToken()
	if refusal == nil {
		refusal = refuse(http.StatusServiceUnavailable, fmt.Errorf("this server has no job queue; start it with --queue: %w", cause))
	}
	for pattern := range jobs.Routes((*jobs.Queue)(nil), "") {
		s.Handle(pattern, refusal)
	}
}

// ShowWorker serves the part of the job API that changes nothing, and is ready only while the worker reaches its queue.
func (s *Server) ShowWorker(queue *jobs.Queue, worker *jobs.Worker) {
	s.worker = worker
	s.mountJobs(queue, "", refuse(http.StatusForbidden, errors.New("this is a worker; submit jobs to its queue, or to an ingest serve")))
}

// refusalWithoutToken holds on loopback too: a job acts as this process's user, and others may share the machine.
func (s *Server) refusalWithoutToken() http.Handler {
	if s.HasToken() {
		return nil
	}
	return refuse(http.StatusForbidden, errors.New("jobs need a token; start the server with INGEST_TOKEN or --token-file"))
}

func refuse(status int, cause error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fail(w, status, cause) })
}

// mountJobs lets readOnly, if it is not nil, answer the requests that would change something.
func (s *Server) mountJobs(queue *jobs.Queue, remoteType string, readOnly http.Handler) {
	s.jobs = queue
	for pattern, handler := range jobs.Routes(queue, remoteType) {
		if readOnly != nil && !strings.HasPrefix(pattern, "GET ") {
			handler = readOnly
		}
		s.Handle(pattern, handler)
	}
	desc := prometheus.NewDesc("ingest_jobs", "Jobs and parts of jobs in the queue.", []string{"state"}, nil)
	s.monitor.metrics.registry.MustRegister(&jobCounts{queue: queue, desc: desc})
}

func (s *Server) reachesQueue() bool {
	if s.worker == nil {
		return true
	}
	_, trouble := s.worker.Status()
	return trouble == nil
}

// jobCounts is a prometheus.Collector. It gives nothing while the queue is out of reach.
type jobCounts struct {
	queue  *jobs.Queue
	desc   *prometheus.Desc
	counts cached[map[jobs.State]int]
}

func (c *jobCounts) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

func (c *jobCounts) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), backlogTimeout)
	defer cancel()
	counts, _ := c.counts.get(ctx, c.queue.Counts)
	for state, count := range counts {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(count), string(state))
	}
}
