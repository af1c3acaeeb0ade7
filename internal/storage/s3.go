package storage

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// s3Client sends single requests about one bucket, with full keys and no retries.
// The status and headers of each reply are recorded in the call.
type s3Client interface {
	get(c *call, key string, version Version, byteRange string) (io.ReadCloser, error)
	head(c *call, key string) error
	list(c *call, opts ListOptions, token string) (page []Info, next string, err error)
	put(c *call, key string, data []byte, when condition) error
	copy(c *call, from string, version Version, to string) error
	delete(c *call, keys []string) error
	keysPerDelete() int
	// scrub removes what the server leaves at a key when the completion of its upload is cut off.
	scrub(c *call, key string) error
	startUpload(c *call, key string) (id string, err error)
	uploadPart(c *call, ticket Ticket, number int, body *io.SectionReader, checksum string) error
	completeUpload(c *call, ticket Ticket) error
	abortUpload(c *call, ticket Ticket) error
	// listUploads returns those after a ticket, and the zero ticket as next at the end.
	listUploads(c *call, prefix string, after Ticket) (page []Ticket, next Ticket, err error)
	lifecycle(c *call) ([]lifecycleRule, error)
	versioning(c *call) (status string, err error)
	// explain finds the server's own words in an error of the above.
	explain(err error) serverError
}

// condition is what a write requires of the object that it replaces.
type condition struct {
	absent  bool
	version Version
}

// deleteBatch is the most keys that S3 deletes in one request.
const deleteBatch = 1000

// s3Store is a Store on a prefix of a bucket, through either client.
type s3Store struct {
	*connection
	root   Location
	prefix string // empty, or ending with a slash
	parts  *partSpace

	tagsAreMD5 atomic.Bool // of parts, as last seen
}

func openS3(ctx context.Context, root Location, opts Options) (Store, error) {
	root.Path = strings.TrimRight(root.Path, "/")
	conn, err := connect(ctx, root.Bucket, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	store := &s3Store{connection: conn, root: root, parts: newPartSpace(opts)}
	if root.Path != "" {
		store.prefix = root.Path + "/"
	}
	return store, nil
}

func (s *s3Store) URL() string    { return s.root.String() }
func (s *s3Store) Now() time.Time { return s.clock.now() }

func (s *s3Store) about(verb, key string) request {
	return request{verb: verb, url: s.URL() + "/" + key}
}

func etag(quoted string) Version { return Version(strings.Trim(quoted, `"`)) }
func (v Version) quoted() string { return `"` + string(v) + `"` }

// described reads an object's description from the headers of a reply.
func described(key string, header http.Header) (Info, error) {
	length := header.Get("Content-Length")
	if _, total, ranged := strings.Cut(header.Get("Content-Range"), "/"); ranged {
		length = total
	}
	size, err := strconv.ParseInt(length, 10, 64)
	if err != nil {
		size = -1
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if err != nil {
		return Info{}, fmt.Errorf("the reply has no valid Last-Modified header: %w", err)
	}
	return Info{Key: key, Size: size, Modified: modified, Version: etag(header.Get("ETag"))}, nil
}

func (s *s3Store) Get(ctx context.Context, key string) (data []byte, info Info, err error) {
	err = s.do(ctx, s.about("read", key), func(c *call) error {
		body, err := s.client.get(c, s.prefix+key, "", "")
		if err != nil {
			return err
		}
		defer body.Close() //nolint:errcheck // only read
		if info, err = described(key, c.header); err != nil {
			return err
		}
		data, err = io.ReadAll(body)
		info.Size = int64(len(data))
		return err
	})
	if err != nil {
		return nil, Info{}, err
	}
	return data, info, nil
}

func (s *s3Store) Stat(ctx context.Context, key string) (info Info, err error) {
	err = s.do(ctx, s.about("read", key), func(c *call) (err error) {
		if err = s.client.head(c, s.prefix+key); err == nil {
			info, err = described(key, c.header)
		}
		return err
	})
	return info, err
}

func (s *s3Store) Open(ctx context.Context, object Info) (File, error) {
	if object.Size <= 0 {
		found, err := s.Stat(ctx, object.Key)
		if err != nil {
			return nil, err
		}
		if object.Version != "" && object.Version != found.Version {
			return nil, s.about("read", object.Key).failed(ErrChanged)
		}
		object = found
	}
	file := &s3File{ctx: ctx, store: s, info: object}
	if object.Version != "" {
		file.version.Store(&object.Version)
	}
	return file, nil
}

type s3File struct {
	ctx     context.Context
	store   *s3Store
	info    Info
	version atomic.Pointer[Version] // if none was given, that of the first reply
}

func (f *s3File) Info() Info   { return f.info }
func (f *s3File) Close() error { return nil }

func (f *s3File) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %s: negative offset %d", f.info.Key, offset)
	}
	wanted := p[:max(0, min(int64(len(p)), f.info.Size-offset))]
	if len(wanted) > 0 {
		err := f.store.do(f.ctx, f.store.about("read", f.info.Key), func(c *call) error { return f.read(c, wanted, offset) })
		if err != nil {
			return 0, err
		}
	}
	if len(wanted) < len(p) {
		return len(wanted), io.EOF
	}
	return len(p), nil
}

func (f *s3File) read(c *call, p []byte, offset int64) error {
	var version Version
	if known := f.version.Load(); known != nil {
		version = *known
	}
	body, err := f.store.client.get(c, f.store.prefix+f.info.Key, version, fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1))
	if err != nil {
		return err
	}
	defer body.Close() //nolint:errcheck // only read
	found, err := described(f.info.Key, c.header)
	if err != nil {
		return err
	}
	f.version.CompareAndSwap(nil, &found.Version)
	if found.Version != *f.version.Load() || found.Size != f.info.Size {
		return ErrChanged
	}
	if offset > 0 && c.status != http.StatusPartialContent {
		return fmt.Errorf("the server ignored the range, and answered %d", c.status)
	}
	_, err = io.ReadFull(body, p)
	return err
}

func (s *s3Store) List(ctx context.Context, opts ListOptions) iter.Seq2[Info, error] {
	full := ListOptions{Prefix: s.prefix + opts.Prefix, Shallow: opts.Shallow}
	if opts.After != "" {
		full.After = s.prefix + opts.After
	}
	// MinIO refuses a start outside the prefix.
	if !strings.HasPrefix(full.After, full.Prefix) {
		if full.After > full.Prefix {
			return func(func(Info, error) bool) {}
		}
		full.After = ""
	}
	return func(yield func(Info, error) bool) {
		for token := ""; ; {
			var page []Info
			var next string
			err := s.do(ctx, s.about("list", opts.Prefix), func(c *call) (err error) {
				page, next, err = s.client.list(c, full, token)
				return err
			})
			if err != nil {
				yield(Info{}, err)
				return
			}
			slices.SortFunc(page, func(a, b Info) int { return strings.Compare(a.Key, b.Key) })
			for _, info := range page {
				// Consoles and Hadoop mark a folder with an empty object, which is no file.
				if info.Key <= full.After || !info.Folder && strings.HasSuffix(info.Key, "/") {
					continue
				}
				info.Key = strings.TrimPrefix(info.Key, s.prefix)
				if !yield(info, nil) {
					return
				}
			}
			if token = next; token == "" {
				return
			}
		}
	}
}

func (s *s3Store) Put(ctx context.Context, key string, data []byte) error {
	_, err := s.write(ctx, s.about("write", key), key, data, condition{})
	return err
}

func (s *s3Store) Create(ctx context.Context, key string, data []byte) (Version, error) {
	req := s.about("create", key)
	req.once, req.unmet = true, ErrExists
	return s.write(ctx, req, key, data, condition{absent: true})
}

func (s *s3Store) Swap(ctx context.Context, key string, old Version, data []byte) (Version, error) {
	req := s.about("replace", key)
	if old == "" {
		return "", req.failed(ErrChanged)
	}
	req.once, req.missing = true, ErrChanged
	return s.write(ctx, req, key, data, condition{version: old})
}

func (s *s3Store) write(ctx context.Context, req request, key string, data []byte, when condition) (version Version, err error) {
	err = s.do(ctx, req, func(c *call) error {
		err := s.client.put(c, s.prefix+key, data, when)
		version = etag(c.header.Get("ETag"))
		return err
	})
	return version, err
}

func (s *s3Store) Copy(ctx context.Context, from string, version Version, to string) error {
	return s.do(ctx, s.about("copy "+from+" to", to), func(c *call) error {
		return s.client.copy(c, s.prefix+from, version, s.prefix+to)
	})
}

func (s *s3Store) Delete(ctx context.Context, keys ...string) error {
	size := s.client.keysPerDelete()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(deleteBatch / size)
	for batch := range slices.Chunk(keys, size) {
		full := make([]string, len(batch))
		for i, key := range batch {
			full[i] = s.prefix + key
		}
		group.Go(func() error {
			return s.do(ctx, s.about("delete", batch[0]), func(c *call) error { return s.client.delete(c, full) })
		})
	}
	return group.Wait()
}

func (opts ListOptions) delimiter() string {
	if opts.Shallow {
		return "/"
	}
	return ""
}
