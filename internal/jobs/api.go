package jobs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"ingest"

	"ingest/internal/plainjson"
)

// maxRequestBytes has room for a load that names 100,000 files.
const maxRequestBytes = 16 << 20

// RemoteType is the type of the jobs that the servers of one root run themselves.
func RemoteType(root string) string {
	sum := sha256.Sum256([]byte(root))
	return fmt.Sprintf("remote-%x", sum[:4])
}

// scheduleRequest is the body that makes a schedule.
type scheduleRequest struct {
	Cron string  `json:"cron"`
	Job  Request `json:"job"`
}

// Routes returns the job API by pattern. It checks no token. Jobs of the remote engine get remoteType.
func Routes(service Service, remoteType string) map[string]http.Handler {
	place := func(request Request) Request {
		if request.Engine = cmp.Or(request.Engine, ingest.RemoteEngine); request.Engine == ingest.RemoteEngine {
			request.Type = remoteType
		}
		return request
	}
	return map[string]http.Handler{
		"POST /v1/jobs": withBody(func(ctx context.Context, request Request) (any, error) {
			return service.Submit(ctx, place(request))
		}),
		"GET /v1/jobs": endpoint(func(r *http.Request) (any, error) {
			partOf, badPart := number("part_of", r.URL.Query().Get("part_of"))
			limit, badLimit := number("limit", r.URL.Query().Get("limit"))
			if err := cmp.Or(badPart, badLimit); err != nil {
				return nil, err
			}
			return service.Jobs(r.Context(), Filter{State: State(r.URL.Query().Get("state")), PartOf: partOf, Limit: int(limit)})
		}),
		"GET /v1/jobs/{id}":         onJob(service.Job),
		"POST /v1/jobs/{id}/retry":  onJob(service.Retry),
		"POST /v1/jobs/{id}/cancel": onJob(service.Cancel),
		"GET /v1/jobs/{id}/log": endpoint(func(r *http.Request) (any, error) {
			id, badID := number("the id", r.PathValue("id"))
			after, badAfter := number("after", r.URL.Query().Get("after"))
			if err := cmp.Or(badID, badAfter); err != nil {
				return nil, err
			}
			return service.Log(r.Context(), id, after)
		}),
		"GET /v1/workers":   endpoint(func(r *http.Request) (any, error) { return service.Workers(r.Context()) }),
		"GET /v1/schedules": endpoint(func(r *http.Request) (any, error) { return service.Schedules(r.Context()) }),
		"POST /v1/schedules": withBody(func(ctx context.Context, request scheduleRequest) (any, error) {
			return service.Schedule(ctx, request.Cron, place(request.Job))
		}),
		"DELETE /v1/schedules/{id}": endpoint(func(r *http.Request) (any, error) {
			return struct{}{}, service.Unschedule(r.Context(), r.PathValue("id"))
		}),
	}
}

// endpoint answers with JSON.
type endpoint func(*http.Request) (any, error)

type errorBody struct {
	Error string `json:"error"`
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
	answer, err := e(r)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		w.WriteHeader(statusOf(err))
		answer = errorBody{err.Error()}
	}
	_, _ = w.Write(append(plainjson.Encode(answer), '\n')) // fails if the client has gone
}

func statusOf(err error) int {
	switch {
	case is[*http.MaxBytesError](err):
		return http.StatusRequestEntityTooLarge
	case is[*ingest.OptionError](err):
		return http.StatusBadRequest
	case errors.Is(err, ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrWrongState):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

func withBody[T any](do func(context.Context, T) (any, error)) endpoint {
	return func(r *http.Request) (any, error) {
		var body T
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return nil, &ingest.OptionError{Err: fmt.Errorf("the body is not a job of at most %d MiB: %w", maxRequestBytes>>20, err)}
		}
		return do(r.Context(), body)
	}
}

func onJob(do func(context.Context, int64) (Job, error)) endpoint {
	return func(r *http.Request) (any, error) {
		id, err := number("the id", r.PathValue("id"))
		if err != nil {
			return nil, err
		}
		return do(r.Context(), id)
	}
}

func number(name, text string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		return 0, &ingest.OptionError{Err: fmt.Errorf("%s must be a whole number, not %q", name, text)}
	}
	return n, nil
}
