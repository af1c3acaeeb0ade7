package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	avroschema "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"ingest/internal/format/avro"
	"ingest/internal/format/debezium"
	"ingest/internal/schema"
)

const (
	// headerBytes are a zero and the schema's id, which a registry's serializers put before a value.
	headerBytes = 5
	maxSchemas  = 1000
)

// registry decodes values that name their schema.
type registry struct {
	client   *sr.Client // nil if there is none
	url      string
	logger   *slog.Logger
	byID     map[uint32]*described
	answered bool
}

// described is what a schema says of values. The zero value is that of plain JSON.
type described struct {
	messages *avro.Messages
	columns  *arrow.Schema
	envelope *debezium.Type
	err      error // why its values cannot be read
}

var plainJSON = &described{}

func newRegistry(config Config) (*registry, error) {
	r := &registry{url: config.Registry, logger: config.Logger}
	if r.url == "" {
		return r, nil
	}
	trusted, err := tlsConfig()
	if err != nil {
		return nil, err
	}
	opts := []sr.ClientOpt{sr.URLs(r.url), sr.HTTPClient(&http.Client{
		Timeout: requestTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trusted}})}
	if user := os.Getenv("REGISTRY_USERNAME"); user != "" {
		opts = append(opts, sr.BasicAuth(user, os.Getenv("REGISTRY_PASSWORD")))
	}
	r.client, err = sr.NewClient(opts...)
	return r, err
}

// decode returns a value as JSON, in *scratch if it was Avro.
func (r *registry) decode(ctx context.Context, value []byte, scratch *[]byte) (text []byte, d *described, err error) {
	if len(value) < headerBytes || value[0] != 0 {
		return value, plainJSON, nil
	} else if r.client == nil {
		return nil, nil, badRecord{errors.New("it starts as values of a schema registry do; name that with --registry")}
	}
	id := binary.BigEndian.Uint32(value[1:])
	if d = r.byID[id]; d == nil {
		if d, err = r.await(ctx, id); err != nil {
			return nil, nil, err
		}
		if len(r.byID)%maxSchemas == 0 {
			r.byID = map[uint32]*described{}
		}
		r.byID[id] = d
	}
	if text, err = value[headerBytes:], d.err; d.messages != nil {
		*scratch, err = d.messages.AppendJSON((*scratch)[:0], text)
		text = *scratch
	}
	if err != nil {
		return nil, nil, badRecord{fmt.Errorf("schema %d: %w", id, err)}
	}
	return text, d, nil
}

// await sits out an outage of a registry that has answered before.
func (r *registry) await(ctx context.Context, id uint32) (*described, error) {
	for {
		d, err := r.fetch(ctx, id)
		answer, _ := errors.AsType[*sr.ResponseError](err)
		switch {
		case err == nil:
			r.answered = true
			return d, nil
		case answer != nil && answer.StatusCode == http.StatusNotFound:
			return &described{err: fmt.Errorf("the registry at %s does not have it", r.url)}, nil
		case !r.answered || ctx.Err() != nil || answer != nil && answer.StatusCode < 500 && answer.StatusCode != http.StatusTooManyRequests:
			return nil, fmt.Errorf("cannot get schema %d from the registry at %s: %w", id, r.url, err)
		}
		r.logger.Warn("could not reach the schema registry, and will try again", "error", err)
		time.Sleep(retryPause)
	}
}

func (r *registry) fetch(ctx context.Context, id uint32) (*described, error) {
	found, err := r.client.SchemaByID(ctx, int(id))
	switch {
	case err != nil:
		return nil, err
	case found.Type == sr.TypeJSON:
		return plainJSON, nil
	case found.Type != sr.TypeAvro:
		return &described{err: fmt.Errorf("it is %s, and only Avro and JSON can be read", found.Type)}, nil
	}
	var texts []string
	if err := r.gather(ctx, found, &texts, map[sr.SchemaReference]bool{}, 0); err != nil {
		return nil, err
	}
	var named avroschema.SchemaCache
	var parsed *avroschema.Schema
	for _, text := range texts {
		if parsed, err = named.Parse(text); err != nil {
			return &described{err: err}, nil //nolint:nilerr // The fault is that of the records.
		}
	}
	messages, err := avro.NewMessages(parsed)
	if err != nil {
		return &described{err: err}, nil //nolint:nilerr // The fault is that of the records.
	}
	return &described{messages: messages, columns: messages.Columns, envelope: debezium.TypeOf(parsed)}, nil
}

// gather lists a schema after those that it refers to.
func (r *registry) gather(ctx context.Context, s sr.Schema, texts *[]string, seen map[sr.SchemaReference]bool, depth int) error {
	for _, reference := range s.References {
		if seen[reference] || depth > schema.MaxDepth {
			continue
		}
		seen[reference] = true
		referred, err := r.client.SchemaByVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return err
		}
		if err := r.gather(ctx, referred.Schema, texts, seen, depth+1); err != nil {
			return err
		}
	}
	*texts = append(*texts, s.Schema)
	return nil
}
