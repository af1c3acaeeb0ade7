package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// minTries is how often a request is tried however long that takes, and the most if the server never answered.
const minTries = 3

// request says how to name, repeat and judge one operation.
type request struct {
	verb, url string
	once      bool  // never send it again after an unclear answer
	unmet     error // what a failed condition means; ErrChanged if nil
	missing   error // what a missing object means; ErrNotFound if nil
}

func (r request) failed(err error) error { return fmt.Errorf("%s %s: %w", r.verb, r.url, err) }

// serverError is an error document of S3.
type serverError struct {
	code, message string
	region        string // where the bucket is, if the server said so
}

func (e serverError) Error() string {
	if e.message == "" || strings.HasSuffix(e.code, e.message) {
		return e.code
	}
	return e.code + ": " + e.message
}

// verdict is what one failed try means.
type verdict struct {
	err     error
	answer  bool // err is one of the errors that callers branch on
	unclear bool // the request may have landed, or may yet
	passing bool // another try may succeed
}

// do sends a request until it has an answer, or trying again is unsafe or hopeless.
func (conn *connection) do(ctx context.Context, req request, send func(*call) error) error {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 25 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 3 * time.Second,
	}
	var firstFailure time.Time
	unclear := false
	for tries := 1; ; tries++ {
		v := conn.try(ctx, req, send)
		if v.err == nil {
			return nil
		}
		if v.answer {
			return req.failed(v.err)
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		unclear = unclear || v.unclear
		hopeful := tries < minTries || conn.answered.Load() && time.Since(firstFailure) < conn.retryWindow
		if v.passing && hopeful && (!req.once || !unclear) {
			select {
			case <-time.After(pauses.NextBackOff()):
				continue
			case <-ctx.Done():
				v.err = fmt.Errorf("%w, after: %w", ctx.Err(), v.err)
			}
		}
		if v.passing {
			v.err = outage{v.err}
		}
		if unclear {
			return req.failed(v.err)
		}
		return req.failed(refusal{v.err})
	}
}

func (conn *connection) try(ctx context.Context, req request, send func(*call) error) verdict {
	credentials, err := conn.credentials(ctx)
	if err != nil {
		// Credentials that worked before are being renewed, which can fail for a moment.
		return verdict{err: err, passing: conn.answered.Load() && ctx.Err() == nil}
	}
	if conn.requests.take(ctx) != nil {
		return verdict{err: ctx.Err()}
	}
	defer conn.requests.give()
	c := &call{conn: conn, credentials: credentials, region: *conn.region.Load()}
	err = c.run(ctx, send)
	switch {
	case err == nil:
		return verdict{}
	case errors.Is(err, ErrChanged):
		return verdict{err: ErrChanged, answer: true}
	case ctx.Err() != nil:
		return verdict{err: ctx.Err(), unclear: c.sent.Load()}
	case c.netErr != nil && c.sent.Load():
		return verdict{err: fmt.Errorf("no reply from %s: %w", conn.server(), c.netErr), unclear: true, passing: true}
	case c.netErr != nil:
		return conn.unreachable(c.netErr)
	case c.status == 0:
		return verdict{err: err}
	}
	return conn.judge(c, req, err)
}

func (conn *connection) unreachable(err error) verdict {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return verdict{err: fmt.Errorf("cannot trust %s: %w; set AWS_CA_BUNDLE to the certificate of its authority", conn.server(), err)}
	}
	return verdict{
		err:     fmt.Errorf("cannot reach %s: %w; check AWS_ENDPOINT_URL, the network and that the server runs", conn.server(), err),
		passing: true,
	}
}

// judge reads a reply. S3 may report the failure of a copy or a completion under status 200.
func (conn *connection) judge(c *call, req request, err error) verdict {
	said := conn.client.explain(err)
	if said.code == "" {
		said = serverError{code: fmt.Sprintf("status %d", c.status), message: err.Error()}
	}
	said.message = c.withoutSecrets(said.message)
	if region := cmp.Or(said.region, c.header.Get("X-Amz-Bucket-Region")); region != "" && region != c.region &&
		(c.status == http.StatusMovedPermanently || c.status == http.StatusTemporaryRedirect || c.status == http.StatusBadRequest) {
		conn.region.Store(&region)
		return verdict{err: said, passing: true}
	}
	switch said.code {
	case "NoSuchBucket":
		return verdict{err: fmt.Errorf("bucket %q does not exist on %s: create it, or check the name and AWS_ENDPOINT_URL", conn.bucket, conn.server())}
	case "NoSuchKey", "NotFound", "NoSuchUpload", "NoSuchLifecycleConfiguration":
		return verdict{err: cmp.Or(req.missing, ErrNotFound), answer: true}
	// MinIO spoils an upload for good if the sender of its completion dies halfway. Completions
	// of one upload take turns there, so none is still under way.
	case "InvalidPart":
		return verdict{err: ErrNotFound, answer: true}
	case "PreconditionFailed", "InvalidRange":
		return verdict{err: cmp.Or(req.unmet, ErrChanged), answer: true}
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId":
		return verdict{err: fmt.Errorf("%s rejects the credentials (%w); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile", conn.server(), said)}
	case "AccessDenied", "Forbidden":
		return verdict{err: fmt.Errorf("access denied by %s (%w); check the credentials and their policy", conn.server(), said)}
	case "RequestTimeTooSkewed":
		return verdict{err: fmt.Errorf("%w; set this machine's clock", said)}
	case "SlowDown", "RequestTimeout", "BadDigest", "XAmzContentChecksumMismatch", "IncompleteBody":
		return verdict{err: said, passing: true}
	}
	failure := fmt.Errorf("%s answered %w", conn.server(), said)
	switch status := c.status; {
	case status == http.StatusConflict, status == http.StatusTooManyRequests:
		return verdict{err: failure, passing: true}
	case status == http.StatusNotImplemented, status == http.StatusInsufficientStorage:
		return verdict{err: failure}
	// 499 is how MinIO and nginx report a request that was cut off while it ran.
	case status < 300, status >= 499, status == http.StatusRequestTimeout:
		return verdict{err: failure, unclear: true, passing: true}
	}
	return verdict{err: failure}
}

// withoutSecrets makes one short line of a server's text, which may echo the request's headers.
func (c *call) withoutSecrets(text string) string {
	for _, secret := range []string{c.credentials.SecretAccessKey, c.credentials.SessionToken} {
		// A library may have cut the text in the middle of a long token.
		if at := strings.Index(text, secret[:min(len(secret), 16)]); secret != "" && at >= 0 {
			text = text[:at] + "[secret]"
		}
	}
	return fmt.Sprintf("%.400s", strings.Join(strings.Fields(text), " "))
}
