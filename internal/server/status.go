package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"ingest"
)

const readinessTimeout = 2 * time.Second

// status is what the page shows of the process.
type status struct {
	Process   string            `json:"process"`
	Tables    []string          `json:"tables"`
	Lags      map[string]int64  `json:"lags"`
	Outages   map[string]string `json:"outages"`
	Pipelines []pipelineView    `json:"pipelines"`
	HasJobs   bool              `json:"has_jobs"`
}

// serveReadiness says no more than yes or no, as it needs no token.
func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	_, outages := s.monitor.troubles()
	ready := len(outages) == 0
	// A server that is not ready gets no request that could show the outage to be over.
	if s.rows != nil {
		ctx, cancel := context.WithTimeout(r.Context(), readinessTimeout)
		defer cancel()
		_, err := s.rows.tableNames(ctx)
		ready = err == nil
	}
	switch {
	case s.draining.Load():
		fail(w, http.StatusServiceUnavailable, errors.New("stopping"))
	case !s.reachesQueue():
		fail(w, http.StatusServiceUnavailable, errors.New("the job queue cannot be used"))
	case !ready:
		fail(w, http.StatusServiceUnavailable, errors.New("the store cannot be used"))
	default:
		reply(w, http.StatusOK, struct{}{})
	}
}

func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request) {
	host, _ := os.Hostname()
	now := status{Process: fmt.Sprintf("%s:%d", host, os.Getpid()), Pipelines: s.monitor.pipelines(), HasJobs: s.jobs != nil}
	now.Lags, now.Outages = s.monitor.troubles()
	now.Tables = slices.AppendSeq([]string{}, maps.Keys(s.monitor.watched()))
	if s.rows != nil {
		ctx, cancel := context.WithTimeout(r.Context(), readinessTimeout)
		defer cancel()
		names, err := s.rows.tableNames(ctx)
		if err != nil {
			now.Outages[s.rows.root.URL()] = err.Error()
		}
		for _, name := range names {
			now.Tables = append(now.Tables, s.rows.location(name))
		}
	}
	slices.Sort(now.Tables)
	now.Tables = slices.Compact(now.Tables)
	reply(w, http.StatusOK, now)
}

func (s *Server) serveOverview(w http.ResponseWriter, r *http.Request) {
	var view ingest.Overview
	table, err := s.find(r.Context(), r.URL.Query().Get("table"))
	if err == nil {
		view, err = table.overview.get(r.Context(), table.Overview)
	}
	switch {
	case errors.Is(err, ingest.ErrNoTable):
		fail(w, http.StatusNotFound, err)
	case err != nil:
		fail(w, http.StatusServiceUnavailable, err)
	default:
		reply(w, http.StatusOK, view)
	}
}

// find opens no table but those that the process writes and those under its root.
func (s *Server) find(ctx context.Context, location string) (*watchedTable, error) {
	if table := s.monitor.watched()[location]; table != nil {
		return table, nil
	} else if s.rows == nil {
		return nil, ingest.ErrNoTable
	}
	name := strings.TrimPrefix(location, s.rows.location(""))
	if !isTableName(name) {
		return nil, ingest.ErrNoTable
	}
	table, err := ingest.Open(ctx, s.rows.location(name), s.rows.Intake.Run.Options)
	if err != nil {
		return nil, err
	}
	return s.monitor.watch(table), nil
}
