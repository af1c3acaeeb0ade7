package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"
)

const sendTimeout = 5 * time.Second

// Transport delivers one event as JSON. It is safe for concurrent use.
type Transport func(ctx context.Context, event any) error

// ToFile appends each event to a file, as one line.
func ToFile(path string) Transport {
	return func(_ context.Context, event any) error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		return errors.Join(json.NewEncoder(file).Encode(event), file.Close())
	}
}

// ToServer posts each event to a URL, with apiKey as a bearer token unless it is empty.
// A URL without a path gets OpenLineage's, /api/v1/lineage.
func ToServer(address, apiKey string) (Transport, error) {
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("expected a URL such as http://localhost:5000")
	}
	if endpoint.Path == "" || endpoint.Path == "/" {
		endpoint.Path = "/api/v1/lineage"
	}
	// Following a redirect would turn the POST into a GET, and lose the event unnoticed.
	client := &http.Client{Timeout: sendTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return func(ctx context.Context, event any) error {
		body, err := json.Marshal(event)
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Close = true
		request.Header.Set("Content-Type", "application/json")
		if apiKey != "" {
			request.Header.Set("Authorization", "Bearer "+apiKey)
		}
		response, err := client.Do(request)
		if err != nil {
			return fmt.Errorf("%s: %w", endpoint.Host, errors.Unwrap(err)) // the whole URL may hold a secret
		}
		if response.StatusCode >= http.StatusMultipleChoices {
			err = fmt.Errorf("%s answered %s", endpoint.Host, response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}, nil
}
