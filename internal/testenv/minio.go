package testenv

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Bucket is a bucket on a test server, and the way to reach it.
type Bucket struct {
	Endpoint  string // http://127.0.0.1:PORT
	AccessKey string
	SecretKey string
	Region    string
	Name      string
	Disk      string // the folder that holds the server's buckets
}

var (
	minioServer Shared[Bucket]
	bucketCount atomic.Int64
)

// MinIO returns a new, empty bucket on a real MinIO server.
func MinIO(t testing.TB) Bucket {
	t.Helper()
	bucket := minioServer.Get(t, func() Bucket { return startMinIO(t) })
	bucket.Name = fmt.Sprintf("lake-%d", bucketCount.Add(1))
	if err := bucket.Client(t).MakeBucket(context.Background(), bucket.Name, minio.MakeBucketOptions{}); err != nil {
		t.Fatal(err)
	}
	return bucket
}

func startMinIO(t testing.TB) Bucket {
	t.Helper()
	binary := filepath.Join(Tool(t, "minio"), "bin", "minio")
	dir := ServerDir(t, "minio")
	address := "127.0.0.1:" + FreePort(t)
	server := Bucket{Endpoint: "http://" + address, AccessKey: "tester", SecretKey: rand.Text(), Region: "us-east-1", Disk: filepath.Join(dir, "data")}
	client := server.Client(t)
	Server{
		Dir:  dir,
		Args: []string{binary, "server", "data", "--address", address, "--certs-dir", "certs"},
		Env: []string{
			"MINIO_UPDATE=off", "MINIO_BROWSER=off",
			"MINIO_ROOT_USER=" + server.AccessKey, "MINIO_ROOT_PASSWORD=" + server.SecretKey,
			"MINIO_KMS_SECRET_KEY=test:" + base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32]),
		},
		Ready: func() error {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			_, err := client.ListBuckets(ctx)
			return err
		},
	}.Start(t)
	return server
}

// URL returns the s3:// address of key.
func (b Bucket) URL(key string) string { return "s3://" + b.Name + "/" + key }

// Env returns the settings that point a child process at the bucket's server.
func (b Bucket) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + b.Endpoint,
		"AWS_ACCESS_KEY_ID=" + b.AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + b.SecretKey,
		"AWS_REGION=" + b.Region,
	}
}

// Setenv applies Env to this process until the test ends.
func (b Bucket) Setenv(t testing.TB) {
	t.Helper()
	for _, setting := range b.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

// Client returns a client for looking at the bucket behind the product's back.
func (b Bucket) Client(t testing.TB) *minio.Client {
	t.Helper()
	client, err := minio.New(strings.TrimPrefix(b.Endpoint, "http://"), &minio.Options{
		Creds:  credentials.NewStaticV4(b.AccessKey, b.SecretKey, ""),
		Region: b.Region,
	})
	if err != nil {
		t.Fatal(err)
	}
	return client
}
