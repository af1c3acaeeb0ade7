package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"ingest"

	"ingest/internal/plainjson"
)

const (
	callTimeout    = time.Minute
	maxAnswerBytes = 256 << 20
)

// Remote is the Service of a server's job API.
type Remote struct {
	url, token string
	client     *http.Client
}

// NewRemote sends no request.
func NewRemote(server, token string) (*Remote, error) {
	parsed, err := url.Parse(server)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" {
		return nil, &ingest.OptionError{Err: errors.New("--server is a URL such as https://HOST:PORT; the token goes in INGEST_TOKEN")}
	}
	// A redirect would turn a POST into a GET, whose answer would pass for success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Remote{url: strings.TrimSuffix(server, "/"), token: token, client: &http.Client{Timeout: callTimeout, CheckRedirect: stay}}, nil
}

// refusal is an answer other than success.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func (r *refusal) Is(target error) bool {
	return (target == ErrNotFound || target == ErrWrongState) && statusOf(target) == r.status
}

func call[T any](ctx context.Context, r *Remote, method, path string, body []byte) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close() //nolint:errcheck // only read
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode == http.StatusOK {
		if err := decoder.Decode(&answer); err != nil {
			return answer, fmt.Errorf("the answer of %s cannot be read; is it an ingest server? %w", r.url, err)
		}
		return answer, nil
	}
	var said errorBody
	_ = decoder.Decode(&said) // a proxy's answer is not JSON
	err = &refusal{response.StatusCode, r.url + ": " + cmp.Or(said.Error, response.Status)}
	switch response.StatusCode {
	case http.StatusBadRequest:
		err = &ingest.OptionError{Err: err}
	case http.StatusUnauthorized:
		err = fmt.Errorf("%w; put the server's token in INGEST_TOKEN", err)
	}
	return answer, err
}

// Submit implements Service. A request that holds a secret does not leave the machine.
func (r *Remote) Submit(ctx context.Context, request Request) (Job, error) {
	if _, err := request.withDefaults(); err != nil {
		return Job{}, err
	}
	return call[Job](ctx, r, http.MethodPost, "/v1/jobs", plainjson.Encode(request))
}

// Job implements Service.
func (r *Remote) Job(ctx context.Context, id int64) (Job, error) {
	return call[Job](ctx, r, http.MethodGet, "/v1/jobs/"+idText(id), nil)
}

// Jobs implements Service.
func (r *Remote) Jobs(ctx context.Context, filter Filter) ([]Job, error) {
	query := url.Values{"state": {string(filter.State)}, "part_of": {idText(filter.PartOf)}, "limit": {strconv.Itoa(filter.Limit)}}
	return call[[]Job](ctx, r, http.MethodGet, "/v1/jobs?"+query.Encode(), nil)
}

// Log implements Service.
func (r *Remote) Log(ctx context.Context, id, after int64) (Log, error) {
	return call[Log](ctx, r, http.MethodGet, fmt.Sprintf("/v1/jobs/%d/log?after=%d", id, after), nil)
}

// Retry implements Service.
func (r *Remote) Retry(ctx context.Context, id int64) (Job, error) {
	return call[Job](ctx, r, http.MethodPost, "/v1/jobs/"+idText(id)+"/retry", nil)
}

// Cancel implements Service.
func (r *Remote) Cancel(ctx context.Context, id int64) (Job, error) {
	return call[Job](ctx, r, http.MethodPost, "/v1/jobs/"+idText(id)+"/cancel", nil)
}

// Workers implements Service.
func (r *Remote) Workers(ctx context.Context) ([]WorkerStatus, error) {
	return call[[]WorkerStatus](ctx, r, http.MethodGet, "/v1/workers", nil)
}

// Schedule implements Service.
func (r *Remote) Schedule(ctx context.Context, cron string, request Request) (Schedule, error) {
	if _, err := request.withDefaults(); err != nil {
		return Schedule{}, err
	}
	return call[Schedule](ctx, r, http.MethodPost, "/v1/schedules", plainjson.Encode(scheduleRequest{cron, request}))
}

// Schedules implements Service.
func (r *Remote) Schedules(ctx context.Context) ([]Schedule, error) {
	return call[[]Schedule](ctx, r, http.MethodGet, "/v1/schedules", nil)
}

// Unschedule implements Service.
func (r *Remote) Unschedule(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, r, http.MethodDelete, "/v1/schedules/"+url.PathEscape(id), nil)
	return err
}
