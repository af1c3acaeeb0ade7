package storage

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"ingest/internal/batch"
)

// Options configures a store. The zero value is ready to use.
type Options struct {
	// Profile names an AWS profile; empty means the standard chain's choice.
	Profile string
	// KMSKey asks for SSE-KMS with this key on every write and copy.
	KMSKey string
	// Budget lends the memory that upload parts wait in: at most three eighths of its limit.
	Budget *batch.Budget
	// SpillDir holds the upload parts that memory has no room for; empty means the system's temporary folder.
	SpillDir string
	// Input marks a store of other programs' files: a local version then also
	// tells an edit that kept the size and the modification time.
	Input bool
	// Plain marks a local folder that is no table: files are staged under hidden names in it, not in .hoodie.
	Plain bool
}

// Location is a parsed path or URL.
type Location struct {
	Bucket string // empty for a local path
	Path   string // absolute if local, else a key with no leading slash
}

var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)

// ParseLocation reads a path, or a file://, s3:// or s3a:// URL. Keys are taken as typed.
func ParseLocation(location string) (Location, error) {
	match := schemePattern.FindStringSubmatch(location)
	if match == nil {
		if location == "" {
			return Location{}, errors.New("the location is empty: give a path or s3://bucket/prefix")
		}
		if strings.HasPrefix(location, "s3:/") || strings.HasPrefix(location, "s3a:/") {
			return Location{}, fmt.Errorf("%s lacks a slash: write s3://bucket/prefix", location)
		}
		path, err := filepath.Abs(location)
		return Location{Path: path}, err
	}
	rest := location[len(match[0]):]
	host, path, _ := strings.Cut(rest, "/")
	switch strings.ToLower(match[1]) {
	case "file":
		if host != "" && host != "localhost" {
			return Location{}, errors.New("a file URL needs an absolute path, as in file:///data/lake")
		}
		path, err := url.PathUnescape("/" + path)
		if err != nil {
			return Location{}, fmt.Errorf("%s: %w", location, err)
		}
		return Location{Path: filepath.Clean(path)}, nil
	case "s3", "s3a":
		if strings.ContainsAny(host, "@:") {
			return Location{}, errors.New("an s3 URL holds only a bucket and a key: " +
				"set AWS_ENDPOINT_URL for the server, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the credentials")
		}
		if host == "" {
			return Location{}, fmt.Errorf("%s names no bucket: write s3://bucket/prefix", location)
		}
		return Location{Bucket: host, Path: path}, nil
	}
	return Location{}, fmt.Errorf("%s is not supported: give a path, or a file://, s3:// or s3a:// URL", match[0])
}

// IsRemote tells whether a location is in a bucket.
func IsRemote(location string) bool {
	parsed, _ := ParseLocation(location)
	return parsed.Bucket != ""
}

// String gives the absolute path or the s3:// URL.
func (l Location) String() string {
	if l.Bucket == "" {
		return l.Path
	}
	return strings.TrimSuffix("s3://"+l.Bucket+"/"+l.Path, "/")
}

// Open returns the store rooted at a path or URL. It creates nothing and sends no request.
func Open(ctx context.Context, location string, opts Options) (Store, error) {
	root, err := ParseLocation(location)
	if err != nil {
		return nil, err
	}
	if root.Bucket != "" {
		return openS3(ctx, root, opts)
	}
	if opts.KMSKey != "" {
		return nil, fmt.Errorf("%s is a local folder, which cannot be encrypted with a KMS key", root)
	}
	store := &local{root: root.Path, input: opts.Input, staging: filepath.Join(root.Path, stageFolder)}
	if opts.Plain {
		store.staging = root.Path
	}
	return store, nil
}
