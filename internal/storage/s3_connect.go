package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// maxRequests bounds the requests, and so the connections, that one store has under way.
const maxRequests = 128

// connection is the way to one bucket.
type connection struct {
	client      s3Client
	config      aws.Config
	bucket      string
	kmsKey      string
	endpoint    *url.URL // nil for AWS's default
	region      atomic.Pointer[string]
	transport   http.RoundTripper
	requests    slots
	clock       serverClock
	answered    atomic.Bool // the server has replied at least once
	stall       time.Duration
	retryWindow time.Duration
}

func connect(ctx context.Context, bucket string, opts Options) (*connection, error) {
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, err
	}
	// The chain adds AWS_CA_BUNDLE to this client's transport.
	cfg, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(opts.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient()), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("read the AWS configuration: %w", err)
	}
	cfg.Region = cmp.Or(cfg.Region, "us-east-1")
	conn := &connection{
		config: cfg, bucket: bucket, kmsKey: opts.KMSKey, requests: make(slots, maxRequests),
		transport:   tuned(cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport()),
		stall:       20 * time.Second,
		retryWindow: 20 * time.Second,
	}
	conn.region.Store(&cfg.Region)
	// Only the SDK's S3 client knows every place where an endpoint may be set.
	sdk := newAWSClient(conn)
	if conn.endpoint, err = parseEndpoint(sdk.s3.Options()); err != nil {
		return nil, err
	}
	conn.client = sdk
	// minio-go cannot address a server that lives under a path.
	if conn.endpoint != nil && !isAWS(conn.endpoint) && conn.endpoint.Path == "" {
		conn.client = minioClient{conn}
	}
	return conn, nil
}

func tuned(transport *http.Transport) *http.Transport {
	transport.DialContext = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	transport.MaxIdleConnsPerHost = maxRequests
	// S3 closes idle connections after some 20 s, and a write on one that it just closed has no clear answer.
	transport.IdleConnTimeout = 15 * time.Second
	// An object stored with Content-Encoding must arrive as the bytes that its size counts.
	transport.DisableCompression = true
	// Giving up on a stalled request must also give up its connection.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	return transport
}

// parseEndpoint never quotes the setting, which may hold a password.
func parseEndpoint(opts s3.Options) (*url.URL, error) {
	if aws.ToString(opts.BaseEndpoint) == "" {
		return nil, nil
	}
	endpoint, err := url.Parse(strings.TrimRight(*opts.BaseEndpoint, "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("AWS_ENDPOINT_URL must look like http://host:9000 or https://host")
	}
	if endpoint.User != nil || endpoint.RawQuery != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must hold no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return endpoint, nil
}

func isAWS(endpoint *url.URL) bool {
	host := strings.ToLower(endpoint.Hostname())
	return strings.HasSuffix(host, ".amazonaws.com") || strings.HasSuffix(host, ".amazonaws.com.cn") || strings.HasSuffix(host, ".api.aws")
}

// server names the other end in messages.
func (conn *connection) server() string {
	if conn.endpoint == nil {
		return "AWS S3"
	}
	return conn.endpoint.String()
}

func (conn *connection) credentials(ctx context.Context) (aws.Credentials, error) {
	return Credentials(ctx, conn.config)
}

// Credentials retrieves those of an AWS configuration. Its errors hold no secret.
func Credentials(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
	found, err := cfg.Credentials.Retrieve(ctx)
	if err == nil || ctx.Err() != nil {
		return found, ctx.Err()
	}
	// The SDK's message quotes what the program printed.
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return found, errors.New("the AWS profile's credential_process failed or printed no valid credentials: run it by hand to see why")
	}
	return found, fmt.Errorf("found no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%w)", err)
}
