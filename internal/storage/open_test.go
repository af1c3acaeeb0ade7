package storage_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ingest/internal/storage"
)

func TestParseLocation(t *testing.T) {
	here, err := os.Getwd()
	check(t, err)
	for text, want := range map[string]storage.Location{
		"lake/t/":               {Path: filepath.Join(here, "lake/t")},
		"/a/b:c%20":             {Path: "/a/b:c%20"},
		"file:///a/two%20words": {Path: "/a/two words"},
		"file://localhost/a":    {Path: "/a"},
		"s3://b":                {Bucket: "b"},
		"S3A://b/k%20?#/*.csv":  {Bucket: "b", Path: "k%20?#/*.csv"},
	} {
		if got, err := storage.ParseLocation(text); err != nil || got != want {
			t.Errorf("%s gives %+v, %v, want %+v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "empty", "s3:///k": "no bucket", "gs://b/k": "gs:// is not supported", "file://lake/t": "absolute",
		"s3://user:hunter2@b/k": "AWS_ACCESS_KEY_ID", "https://user:hunter2@host": "not supported",
		"s3:/b/k": "s3://",
	} {
		if _, err := storage.ParseLocation(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

// Opening sends no request, so these endpoints are never contacted.
func TestTheEndpointChoosesTheClient(t *testing.T) {
	for endpoint, wantSDK := range map[string]bool{
		"": true, "https://s3.eu-west-1.amazonaws.com": true, "http://127.0.0.1:9000/": false, "http://127.0.0.1:9000/s3": true,
	} {
		pointAt(t, endpoint)
		store := open(t, "s3a://bucket/t/", storage.Options{})
		if storage.UsesSDK(store) != wantSDK || store.URL() != "s3://bucket/t" {
			t.Errorf("%q: SDK %t for %s", endpoint, !wantSDK, store.URL())
		}
	}
	for _, endpoint := range []string{"127.0.0.1:9000", "http://user:hunter2@127.0.0.1"} {
		pointAt(t, endpoint)
		_, err := storage.Open(t.Context(), "s3://bucket", storage.Options{})
		if err == nil || !strings.Contains(err.Error(), "AWS_ENDPOINT_URL") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", endpoint, err)
		}
	}
}
