// Package glue registers tables in the AWS Glue Data Catalog.
//
// It takes credentials, signing and retries from the AWS SDK, and spells its few requests itself:
// the SDK's Glue client would add some 3 ms to the start of every process.
package glue

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"ingest/internal/storage"
)

const (
	requestTimeout = 10 * time.Second
	maxReplyBytes  = 16 << 20
)

type object = map[string]any

// Database is a Glue database, as seen by the table at one location.
type Database struct {
	name, location string
	config         aws.Config
	endpoint       string
}

// Connect reads the standard AWS configuration. It makes no request.
func Connect(ctx context.Context, profile, database, location string) (*Database, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(profile),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("read the AWS configuration: %w", err)
	}
	settings.Region = cmp.Or(settings.Region, "us-east-1")
	endpoint, err := endpointOf(ctx, settings)
	return &Database{database, location, settings, endpoint}, err
}

func endpointOf(ctx context.Context, settings aws.Config) (string, error) {
	endpoint := "https://glue." + settings.Region + ".amazonaws.com"
	if strings.HasPrefix(settings.Region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = cmp.Or(aws.ToString(settings.BaseEndpoint), endpoint)
	for _, source := range settings.ConfigSources {
		if source, ok := source.(interface {
			GetServiceBaseEndpoint(context.Context, string) (string, bool, error)
		}); ok {
			if own, found, _ := source.GetServiceBaseEndpoint(ctx, "Glue"); found {
				endpoint = own
				break
			}
		}
	}
	if parsed, err := url.Parse(endpoint); err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" {
		return "", errors.New("AWS_ENDPOINT_URL_GLUE must look like https://host, and hold no credentials")
	}
	return strings.TrimRight(endpoint, "/") + "/", nil
}

// refusal is Glue's answer to a request that failed, in the form that the SDK's retryer judges.
type refusal struct {
	smithy.GenericAPIError
	status int
}

func (r *refusal) HTTPStatusCode() int { return r.status }

// The codes that callers branch on.
const (
	notFound   = "EntityNotFoundException"
	exists     = "AlreadyExistsException"
	concurrent = "ConcurrentModificationException"
)

func is(err error, code string) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && r.Code == code
}

// call makes a request in the database, and decodes the reply into reply, which may be nil.
func (d *Database) call(ctx context.Context, operation string, request object, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	retryer := retry.NewStandard()
	for attempt := 1; ; attempt++ {
		if err = d.send(ctx, operation, body, reply); err == nil {
			return nil
		} else if attempt == retryer.MaxAttempts() || !retryer.IsErrorRetryable(err) {
			return fmt.Errorf("%s at %s: %w", operation, d.endpoint, err)
		}
		delay, _ := retryer.RetryDelay(attempt, err)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *Database) send(ctx context.Context, operation string, body []byte, reply any) error {
	credentials, err := storage.Credentials(ctx, d.config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AWSGlue."+operation)
	digest := sha256.Sum256(body)
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, hex.EncodeToString(digest[:]), "glue", d.config.Region, time.Now()); err != nil {
		return err
	}
	request.Close = true // the client is made anew for each round
	response, err := d.config.HTTPClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode != http.StatusOK {
		return refusalOf(response, answer)
	} else if reply == nil {
		return nil
	}
	return answer.Decode(reply)
}

func refusalOf(response *http.Response, answer *json.Decoder) error {
	var body struct {
		Type    string `json:"__type"`
		Message string
	}
	if answer.Decode(&body) != nil || body.Type+body.Message == "" {
		body.Message = "that is no answer of Glue's; if AWS_ENDPOINT_URL names an S3 server, set AWS_ENDPOINT_URL_GLUE too"
	}
	code, _, _ := strings.Cut(cmp.Or(response.Header.Get("X-Amzn-Errortype"), body.Type, response.Status), ":")
	// The rest of a complaint about a signature quotes the request, session token and all.
	message, _, _ := strings.Cut(body.Message, "\n")
	return &refusal{smithy.GenericAPIError{Code: code[strings.IndexByte(code, '#')+1:], Message: message}, response.StatusCode}
}
