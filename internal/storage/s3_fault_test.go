package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ingest/internal/storage"
	"ingest/internal/testenv"
)

const (
	mockSecret = "mock-secret-key-0123456789"
	mockToken  = "mock-session-token-0123456789"
)

// mock is a server that gives its replies in order, and then the last one again.
type mock struct {
	mu       sync.Mutex
	requests []*http.Request
}

func serve(t *testing.T, replies ...http.HandlerFunc) *mock {
	m := new(mock)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		m.mu.Lock()
		reply := replies[min(len(m.requests), len(replies)-1)]
		m.requests = append(m.requests, r)
		m.mu.Unlock()
		reply(w, r)
	}))
	t.Cleanup(server.Close)
	pointAt(t, server.URL)
	return m
}

func pointAt(t *testing.T, endpoint string) {
	testenv.Bucket{Endpoint: endpoint, AccessKey: "tester", SecretKey: mockSecret, Region: "us-east-1"}.Setenv(t)
	t.Setenv("AWS_SESSION_TOKEN", mockToken)
}

func (m *mock) seen() []*http.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func answer(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		_, _ = io.WriteString(w, body)
	}
}

func refuse(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Sent with %s.</Message></Error>", code, r.Header.Get("X-Amz-Security-Token"))
	}
}

func hangUp(http.ResponseWriter, *http.Request)    { panic(http.ErrAbortHandler) }
func stall(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

var errUnclear = errors.New("unclear")

// kind reduces an error to what a caller may conclude from it.
func kind(err error) error {
	for _, known := range []error{nil, storage.ErrNotFound, storage.ErrExists, storage.ErrChanged, storage.ErrRefused} {
		if errors.Is(err, known) {
			return known
		}
	}
	return errUnclear
}

func TestS3JudgesReplies(t *testing.T) {
	type action func(*testing.T, storage.Store) error
	create := func(t *testing.T, s storage.Store) error {
		_, err := s.Create(t.Context(), "k", []byte("x"))
		return err
	}
	swap := func(t *testing.T, s storage.Store) error {
		_, err := s.Swap(t.Context(), "k", "v0", []byte("x"))
		return err
	}
	put := func(t *testing.T, s storage.Store) error { return s.Put(t.Context(), "k", []byte("x")) }
	duplicate := func(t *testing.T, s storage.Store) error { return s.Copy(t.Context(), "k", "v0", "to") }
	remove := func(t *testing.T, s storage.Store) error { return s.Delete(t.Context(), "a", "b") }
	reveal := func(t *testing.T, s storage.Store) error {
		return s.Reveal(t.Context(), storage.Ticket{Key: "k", ID: "id", Parts: []string{"v1 AAAAAA=="}})
	}
	get := func(t *testing.T, s storage.Store) error {
		data, _, err := s.Get(t.Context(), "k")
		if err == nil && string(data) != "whole" {
			t.Errorf("read %q", data)
		}
		return err
	}
	half := func(then http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "5")
			answer("wh")(w, r)
			w.(http.Flusher).Flush()
			then(w, r)
		}
	}
	type script = []http.HandlerFunc
	ok, copied := answer(""), answer(`<CopyObjectResult><ETag>"v1"</ETag></CopyObjectResult>`)
	cases := []struct {
		name     string
		do       action
		replies  script
		requests int
		want     error
		says     string
	}{
		{"create costs one request", create, script{ok}, 1, nil, ""},
		{"create loses", create, script{refuse(412, "PreconditionFailed")}, 1, storage.ErrExists, "s3://bucket/t/k"},
		{"create after 409", create, script{refuse(409, "ConditionalRequestConflict"), ok}, 2, nil, ""},
		{"create after slow down", create, script{refuse(503, "SlowDown"), ok}, 2, nil, ""},
		{"create is not repeated after 500", create, script{refuse(500, "InternalError"), ok}, 1, errUnclear, "InternalError"},
		{"create is not repeated after a lost reply", create, script{hangUp, ok}, 1, errUnclear, "no reply"},
		{"create is not repeated after a stall", create, script{stall, ok}, 1, errUnclear, "stalled"},
		{"create is denied", create, script{refuse(403, "AccessDenied")}, 1, storage.ErrRefused, "access denied"},
		{"create on a full disk", create, script{refuse(507, "XMinioStorageFull")}, 1, storage.ErrRefused, "XMinioStorageFull"},
		{"swap loses", swap, script{refuse(412, "PreconditionFailed")}, 1, storage.ErrChanged, ""},
		{"swap of nothing", swap, script{refuse(404, "NoSuchKey")}, 1, storage.ErrChanged, ""},
		{"swap is not repeated after a lost reply", swap, script{hangUp, ok}, 1, errUnclear, ""},
		{"put is repeated", put, script{hangUp, refuse(500, "InternalError"), ok}, 3, nil, ""},
		{"put may have landed before a denial", put, script{hangUp, refuse(403, "AccessDenied")}, 2, errUnclear, "denied"},
		{"put gives up", put, script{refuse(502, "BadGateway")}, 3, errUnclear, "BadGateway"},
		{"get after a cut body", get, script{half(hangUp), answer("whole")}, 2, nil, ""},
		{"get after a stalled body", get, script{half(stall), answer("whole")}, 2, nil, ""},
		{"get in no bucket", get, script{refuse(404, "NoSuchBucket")}, 1, storage.ErrRefused, `bucket "bucket" does not exist`},
		{"get with a wrong key", get, script{refuse(403, "InvalidAccessKeyId")}, 1, storage.ErrRefused, "rejects the credentials"},
		{"copy fails under 200", duplicate, script{refuse(200, "InternalError"), copied}, 2, nil, ""},
		{"reveal fails under 200", reveal, script{refuse(200, "InternalError"), refuse(404, "NoSuchUpload")}, 2, storage.ErrNotFound, ""},
		{"reveal of a spoilt upload", reveal, script{refuse(400, "InvalidPart")}, 1, storage.ErrNotFound, ""},
		{"delete is denied one key", remove, script{answer(
			"<DeleteResult><Error><Key>t/b</Key><Code>AccessDenied</Code></Error></DeleteResult>")}, 1, storage.ErrRefused, "denied"},
	}
	withBothClients(t, func(t *testing.T, open opener) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				server := serve(t, c.replies...)
				store := open(t, "s3://bucket/t", storage.Options{})
				patience := time.Minute
				if strings.Contains(c.name, "stall") {
					patience = time.Second
				}
				storage.SetPatience(store, patience, 0)
				err := c.do(t, store)
				message := fmt.Sprint(err)
				if !errors.Is(kind(err), c.want) || !strings.Contains(message, c.says) || len(server.seen()) != c.requests {
					t.Errorf("got %v (%v) after %d requests, want %v saying %q after %d", err, kind(err), len(server.seen()), c.want, c.says, c.requests)
				}
				if strings.Contains(message, mockToken) || strings.Contains(message, mockSecret) {
					t.Errorf("a secret is in %q", message)
				}
			})
		}
	})
}

func TestS3EndpointThatNobodyServes(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		server := httptest.NewServer(http.NotFoundHandler())
		pointAt(t, server.URL)
		server.Close()
		_, err := open(t, "s3://bucket", storage.Options{}).Create(t.Context(), "k", nil)
		if !errors.Is(err, storage.ErrRefused) || !strings.Contains(err.Error(), "cannot reach "+server.URL) {
			t.Error(err)
		}
	})
}

func TestS3FollowsTheBucketsRegion(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			refuse(301, "PermanentRedirect")(w, r)
		}, answer(""))
		if _, err := open(t, "s3://bucket", storage.Options{}).Create(t.Context(), "k", nil); err != nil {
			t.Fatal(err)
		}
		if signature := server.seen()[1].Header.Get("Authorization"); !strings.Contains(signature, "/eu-west-1/") {
			t.Errorf("the second request is signed as %s", signature)
		}
	})
}

func TestS3FollowsTheServersClock(t *testing.T) {
	for _, skew := range []time.Duration{0, 3 * time.Minute, -3 * time.Minute} {
		serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
		})
		store := open(t, "s3://bucket", storage.Options{})
		start := time.Now()
		if err := store.Put(t.Context(), "k", nil); err != nil {
			t.Fatal(err)
		}
		before, now, after := time.Now(), store.Now().Add(-skew), time.Now()
		tolerance := time.Second + after.Sub(start)
		if skew == 0 {
			tolerance = 0
		}
		if now.Before(before.Add(-tolerance)) || now.After(after.Add(tolerance)) {
			t.Errorf("with a skew of %s the store's time is off by %s", skew, now.Sub(before))
		}
	}
}

func TestS3EncryptsEveryWrite(t *testing.T) {
	withBothClients(t, func(t *testing.T, open opener) {
		ok := answer("")
		server := serve(t, ok, ok, ok, answer(`<CopyObjectResult><ETag>"v1"</ETag></CopyObjectResult>`),
			answer("<InitiateMultipartUploadResult><UploadId>id</UploadId></InitiateMultipartUploadResult>"), ok)
		ctx, store := t.Context(), open(t, "s3://bucket", storage.Options{KMSKey: "alias/lake"})
		_, createErr := store.Create(ctx, "k", nil)
		_, swapErr := store.Swap(ctx, "k", "v1", nil)
		check(t, errors.Join(createErr, swapErr, store.Put(ctx, "k", nil), store.Copy(ctx, "k", "v1", "to")))
		stage(t, store, "f", []byte("rows"))
		for _, r := range server.seen()[:5] {
			if r.Header.Get("X-Amz-Server-Side-Encryption") != "aws:kms" || r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != "alias/lake" {
				t.Errorf("%s %s is not encrypted: %v", r.Method, r.URL, r.Header)
			}
		}
		if n := len(server.seen()); n != 6 {
			t.Errorf("four writes and a small upload took %d requests", n)
		}
	})
}

func TestS3ListsUploadsByPage(t *testing.T) {
	page := func(key, more string) http.HandlerFunc {
		return answer("<ListMultipartUploadsResult>" + more + "<Upload><Key>t/" + key + "</Key><UploadId>id</UploadId></Upload></ListMultipartUploadsResult>")
	}
	withBothClients(t, func(t *testing.T, open opener) {
		server := serve(t, page("a", "<IsTruncated>true</IsTruncated><NextKeyMarker>t/a</NextKeyMarker><NextUploadIdMarker>id</NextUploadIdMarker>"), page("b", ""))
		var keys []string
		for ticket, err := range open(t, "s3://bucket/t", storage.Options{}).Staged(t.Context()) {
			check(t, err)
			keys = append(keys, ticket.Key)
		}
		if query := server.seen()[1].URL.Query(); !slices.Equal(keys, []string{"a", "b"}) || query.Get("key-marker") != "t/a" || query.Get("prefix") != "t/" {
			t.Errorf("listed %v, the second page with %v", keys, query)
		}
	})
}

func TestLifecycleWarnings(t *testing.T) {
	const expire = "<Expiration><Days>30</Days></Expiration>"
	var rules bytes.Buffer
	for _, rule := range [][4]string{
		{"bad-all", "Enabled", "", expire},
		{"bad-inside", "Enabled", "<Prefix>lake/t/day=</Prefix>", expire},
		{"bad-frozen", "Enabled", "<Prefix>lake/</Prefix>", "<Transition><Days>9</Days><StorageClass>GLACIER</StorageClass></Transition>"},
		{"off", "Disabled", "", expire},
		{"neighbour", "Enabled", "<Prefix>lake/t2</Prefix>", expire},
		{"tagged", "Enabled", "<Tag><Key>tmp</Key><Value>1</Value></Tag>", expire},
		{"cool", "Enabled", "", "<Transition><Days>30</Days><StorageClass>STANDARD_IA</StorageClass></Transition>"},
		{"markers", "Enabled", "", "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"},
		{"uploads", "Enabled", "", "<AbortIncompleteMultipartUpload><DaysAfterInitiation>7</DaysAfterInitiation></AbortIncompleteMultipartUpload>"},
	} {
		fmt.Fprintf(&rules, "<Rule><ID>%s</ID><Status>%s</Status><Filter>%s</Filter>%s</Rule>", rule[0], rule[1], rule[2], rule[3])
	}
	withBothClients(t, func(t *testing.T, open opener) {
		serve(t, answer("<LifecycleConfiguration>"+rules.String()+"</LifecycleConfiguration>"), refuse(404, "NoSuchLifecycleConfiguration"))
		store := open(t, "s3://bucket/lake/t", storage.Options{})
		warnings, err := storage.LifecycleWarnings(t.Context(), store)
		if err != nil || len(warnings) != 3 || strings.Count(strings.Join(warnings, ""), `"bad-`) != 3 {
			t.Errorf("got %q, %v", warnings, err)
		}
		if warnings, err = storage.LifecycleWarnings(t.Context(), store); err != nil || warnings != nil {
			t.Errorf("with no rules got %q, %v", warnings, err)
		}
	})
}

func TestS3Credentials(t *testing.T) {
	server := serve(t, answer(""))
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		t.Setenv(name, "")
	}
	config := filepath.Join(t.TempDir(), "config")
	check(t, os.WriteFile(config, []byte("[profile other]\naws_access_key_id=other-key\naws_secret_access_key=x\n"+
		"[profile broken]\ncredential_process=echo "+mockSecret+"\n"), 0o600))
	t.Setenv("AWS_CONFIG_FILE", config)

	for profile, want := range map[string]string{"": "found no AWS credentials", "broken": "credential_process"} {
		err := open(t, "s3://bucket", storage.Options{Profile: profile}).Put(t.Context(), "k", nil)
		if !errors.Is(err, storage.ErrRefused) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), mockSecret) {
			t.Errorf("profile %q: %v", profile, err)
		}
	}
	if _, err := storage.Open(t.Context(), "s3://bucket", storage.Options{Profile: "absent"}); err == nil || !strings.Contains(err.Error(), "absent") {
		t.Errorf("an unknown profile gave %v", err)
	}
	check(t, open(t, "s3://bucket", storage.Options{Profile: "other"}).Put(t.Context(), "k", nil))
	if seen := server.seen(); len(seen) != 1 || !strings.Contains(seen[0].Header.Get("Authorization"), "other-key/") {
		t.Errorf("the server saw %v", seen)
	}
}
