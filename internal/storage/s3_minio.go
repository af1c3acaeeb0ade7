package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"net/http"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"
)

// minioClient reaches any endpoint but AWS's through minio-go.
type minioClient struct{ *connection }

// viaMinio runs a request on a library client of its own, which costs microseconds:
// that is the only way to give the library one call's transport, region and credentials.
func viaMinio[T any](c *call, request func(*minio.Core) (T, error)) (T, error) {
	core, err := minio.NewCore(c.conn.endpoint.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(c.credentials.AccessKeyID, c.credentials.SecretAccessKey, c.credentials.SessionToken),
		Secure:     c.conn.endpoint.Scheme == "https",
		Region:     c.region, // spares the request for the bucket's location
		Transport:  c,
		MaxRetries: 1,
	})
	if err != nil {
		var none T
		return none, err
	}
	return request(core)
}

func tellMinio(c *call, request func(*minio.Core) error) error {
	_, err := viaMinio(c, func(core *minio.Core) (struct{}, error) { return struct{}{}, request(core) })
	return err
}

func (minioClient) explain(err error) serverError {
	said, _ := errors.AsType[minio.ErrorResponse](err)
	return serverError{code: said.Code, message: said.Message, region: said.Region}
}

func (m minioClient) encryption() encrypt.ServerSide {
	if m.kmsKey == "" {
		return nil
	}
	kms, _ := encrypt.NewSSEKMS(m.kmsKey, nil) // only a context can be invalid
	return kms
}

func contentMD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (m minioClient) get(c *call, key string, version Version, byteRange string) (io.ReadCloser, error) {
	var opts minio.GetObjectOptions
	if version != "" {
		opts.Set("If-Match", version.quoted())
	}
	if byteRange != "" {
		opts.Set("Range", byteRange)
	}
	return viaMinio(c, func(core *minio.Core) (io.ReadCloser, error) {
		body, _, _, err := core.GetObject(c.ctx, m.bucket, key, opts)
		return body, err
	})
}

func (m minioClient) head(c *call, key string) error {
	return tellMinio(c, func(core *minio.Core) error {
		_, err := core.StatObject(c.ctx, m.bucket, key, minio.StatObjectOptions{})
		return err
	})
}

func (m minioClient) list(c *call, opts ListOptions, token string) ([]Info, string, error) {
	result, err := viaMinio(c, func(core *minio.Core) (minio.ListBucketV2Result, error) {
		return core.ListObjectsV2(m.bucket, opts.Prefix, opts.After, token, opts.delimiter(), 0)
	})
	page := make([]Info, 0, len(result.Contents)+len(result.CommonPrefixes))
	for _, object := range result.Contents {
		page = append(page, Info{Key: object.Key, Size: object.Size, Modified: object.LastModified, Version: etag(object.ETag)})
	}
	for _, folder := range result.CommonPrefixes {
		page = append(page, Info{Key: folder.Prefix, Folder: true})
	}
	if !result.IsTruncated {
		return page, "", err
	}
	return page, result.NextContinuationToken, err
}

func (m minioClient) put(c *call, key string, data []byte, when condition) error {
	opts := minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: m.encryption()}
	if when.absent {
		opts.SetMatchETagExcept("*")
	} else if when.version != "" {
		opts.SetMatchETag(string(when.version))
	}
	return tellMinio(c, func(core *minio.Core) error {
		_, err := core.PutObject(c.ctx, m.bucket, key, bytes.NewReader(data), int64(len(data)), contentMD5(data), "", opts)
		return err
	})
}

func (m minioClient) copy(c *call, from string, version Version, to string) error {
	headers := map[string]string{"X-Amz-Copy-Source-If-Match": version.quoted()}
	if m.kmsKey != "" {
		headers[encrypt.SseGenericHeader], headers[encrypt.SseKmsKeyID] = "aws:kms", m.kmsKey
	}
	return tellMinio(c, func(core *minio.Core) error {
		copied, err := core.CopyObject(c.ctx, m.bucket, from, m.bucket, to, headers, minio.CopySrcOptions{}, minio.PutObjectOptions{})
		// The library takes an error document under status 200 for a result.
		if err == nil && copied.ETag == "" {
			return errors.New("the reply does not confirm the copy")
		}
		return err
	})
}

func (m minioClient) delete(c *call, keys []string) error {
	return tellMinio(c, func(core *minio.Core) error {
		if len(keys) == 1 {
			return core.RemoveObject(c.ctx, m.bucket, keys[0], minio.RemoveObjectOptions{})
		}
		objects := func(yield func(minio.ObjectInfo) bool) {
			for _, key := range keys {
				if !yield(minio.ObjectInfo{Key: key}) {
					return
				}
			}
		}
		results, err := core.RemoveObjectsWithIter(c.ctx, m.bucket, objects, minio.RemoveObjectsOptions{})
		if err != nil {
			return err
		}
		for result := range results {
			if result.Err != nil {
				return result.Err
			}
		}
		return c.ctx.Err() // the library ends in silence when the context does
	})
}

// keysPerDelete is small, as MinIO deletes the keys of a request one by one.
func (minioClient) keysPerDelete() int { return 40 }

func (m minioClient) scrub(c *call, key string) error {
	return tellMinio(c, func(core *minio.Core) error {
		return core.RemoveObject(c.ctx, m.bucket, key, minio.RemoveObjectOptions{ForceDelete: true})
	})
}

func (m minioClient) startUpload(c *call, key string) (string, error) {
	return viaMinio(c, func(core *minio.Core) (string, error) {
		return core.NewMultipartUpload(c.ctx, m.bucket, key, minio.PutObjectOptions{
			ServerSideEncryption: m.encryption(),
			UserMetadata:         map[string]string{"X-Amz-Checksum-Algorithm": "CRC32C"},
		})
	})
}

func (m minioClient) uploadPart(c *call, ticket Ticket, number int, body *io.SectionReader, checksum string) error {
	opts := minio.PutObjectPartOptions{DisableContentSha256: true, CustomHeader: http.Header{"X-Amz-Checksum-Crc32c": {checksum}}}
	return tellMinio(c, func(core *minio.Core) error {
		_, err := core.PutObjectPart(c.ctx, m.bucket, ticket.Key, ticket.ID, number, body, body.Size(), opts)
		return err
	})
}

func (m minioClient) completeUpload(c *call, ticket Ticket) error {
	parts := make([]minio.CompletePart, len(ticket.Parts))
	for i, receipt := range ticket.Parts {
		version, checksum := splitReceipt(receipt)
		parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: string(version), ChecksumCRC32C: checksum}
	}
	return tellMinio(c, func(core *minio.Core) error {
		_, err := core.CompleteMultipartUpload(c.ctx, m.bucket, ticket.Key, ticket.ID, parts, minio.PutObjectOptions{})
		return err
	})
}

func (m minioClient) abortUpload(c *call, ticket Ticket) error {
	return tellMinio(c, func(core *minio.Core) error { return core.AbortMultipartUpload(c.ctx, m.bucket, ticket.Key, ticket.ID) })
}

func (m minioClient) listUploads(c *call, prefix string, after Ticket) (page []Ticket, next Ticket, err error) {
	result, err := viaMinio(c, func(core *minio.Core) (minio.ListMultipartUploadsResult, error) {
		return core.ListMultipartUploads(c.ctx, m.bucket, prefix, after.Key, after.ID, "", 0)
	})
	for _, upload := range result.Uploads {
		page = append(page, Ticket{Key: upload.Key, ID: upload.UploadID})
	}
	if result.IsTruncated {
		next = Ticket{Key: result.NextKeyMarker, ID: result.NextUploadIDMarker}
	}
	return page, next, err
}

func (m minioClient) lifecycle(c *call) ([]lifecycleRule, error) {
	return viaMinio(c, func(core *minio.Core) (rules []lifecycleRule, err error) {
		config, err := core.GetBucketLifecycle(c.ctx, m.bucket)
		if err != nil {
			return nil, err
		}
		for _, rule := range config.Rules {
			if filter := rule.RuleFilter; rule.Status == "Enabled" {
				rules = append(rules, lifecycleRule{
					id:      rule.ID,
					prefix:  rule.Prefix + filter.Prefix + filter.And.Prefix, // at most one is set
					tagged:  filter.Tag.Key != "" || len(filter.And.Tags) > 0,
					expires: !rule.Expiration.IsDaysNull() || !rule.Expiration.IsDateNull(),
					movesTo: []string{rule.Transition.StorageClass},
				})
			}
		}
		return rules, nil
	})
}

func (m minioClient) versioning(c *call) (string, error) {
	return viaMinio(c, func(core *minio.Core) (string, error) {
		config, err := core.GetBucketVersioning(c.ctx, m.bucket)
		return config.Status, err
	})
}

// Scrub removes what MinIO leaves at a key when the completion of its upload is cut off. Listings
// show that as a folder, and hudi-rs then misses every file beside it. Other stores have nothing to remove.
func Scrub(ctx context.Context, store Store, key string) error {
	s, ok := store.(*s3Store)
	if !ok {
		return nil
	}
	return s.do(ctx, s.about("remove the remains of", key), func(c *call) error { return s.client.scrub(c, s.prefix+key) })
}
