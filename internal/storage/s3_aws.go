package storage

import (
	"bytes"
	"errors"
	"io"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// awsClient reaches AWS through its SDK.
type awsClient struct {
	*connection
	s3 *s3.Client
}

func newAWSClient(conn *connection) awsClient {
	return awsClient{conn, s3.NewFromConfig(conn.config, func(opts *s3.Options) {
		opts.Retryer, opts.RetryMaxAttempts = aws.NopRetryer{}, 0
		opts.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		opts.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		opts.ContinueHeaderThresholdBytes = -1 // waiting for "100 Continue" costs each part a round trip
	})}
}

// viaSDK sends an operation of the SDK through the call.
func (c *call) viaSDK(opts *s3.Options) {
	opts.HTTPClient, opts.Region = c, c.region
	opts.UsePathStyle = c.conn.endpoint != nil && !isAWS(c.conn.endpoint)
}

// optional leaves an empty value out of a request.
func optional(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}

func ifMatch(version Version) *string {
	if version == "" {
		return nil
	}
	return new(version.quoted())
}

func (awsClient) explain(err error) serverError {
	if said, ok := errors.AsType[smithy.APIError](err); ok {
		return serverError{code: said.ErrorCode(), message: said.ErrorMessage()}
	}
	return serverError{}
}

func (a awsClient) encryption() types.ServerSideEncryption {
	if a.kmsKey == "" {
		return ""
	}
	return types.ServerSideEncryptionAwsKms
}

func (a awsClient) get(c *call, key string, version Version, byteRange string) (io.ReadCloser, error) {
	out, err := a.s3.GetObject(c.ctx, &s3.GetObjectInput{
		Bucket: &a.bucket, Key: &key, IfMatch: ifMatch(version), Range: optional(byteRange),
	}, c.viaSDK)
	if err != nil {
		return nil, err
	}
	return out.Body, nil
}

func (a awsClient) head(c *call, key string) error {
	_, err := a.s3.HeadObject(c.ctx, &s3.HeadObjectInput{Bucket: &a.bucket, Key: &key}, c.viaSDK)
	return err
}

func (a awsClient) list(c *call, opts ListOptions, token string) ([]Info, string, error) {
	out, err := a.s3.ListObjectsV2(c.ctx, &s3.ListObjectsV2Input{
		Bucket: &a.bucket, Prefix: &opts.Prefix, StartAfter: optional(opts.After), Delimiter: optional(opts.delimiter()),
		ContinuationToken: optional(token), EncodingType: types.EncodingTypeUrl, // XML cannot carry every key
	}, c.viaSDK)
	if err != nil {
		return nil, "", err
	}
	page := make([]Info, 0, len(out.Contents)+len(out.CommonPrefixes))
	for _, object := range out.Contents {
		page = append(page, Info{
			Key: aws.ToString(object.Key), Size: aws.ToInt64(object.Size),
			Modified: aws.ToTime(object.LastModified), Version: etag(aws.ToString(object.ETag)),
		})
	}
	for _, folder := range out.CommonPrefixes {
		page = append(page, Info{Key: aws.ToString(folder.Prefix), Folder: true})
	}
	for i := 0; i < len(page) && out.EncodingType == types.EncodingTypeUrl; i++ {
		if page[i].Key, err = url.QueryUnescape(page[i].Key); err != nil {
			return nil, "", err
		}
	}
	return page, aws.ToString(out.NextContinuationToken), nil
}

func (a awsClient) put(c *call, key string, data []byte, when condition) error {
	in := &s3.PutObjectInput{
		Bucket: &a.bucket, Key: &key, Body: bytes.NewReader(data), ContentMD5: new(contentMD5(data)), IfMatch: ifMatch(when.version),
		ServerSideEncryption: a.encryption(), SSEKMSKeyId: optional(a.kmsKey),
	}
	if when.absent {
		in.IfNoneMatch = new("*")
	}
	_, err := a.s3.PutObject(c.ctx, in, c.viaSDK)
	return err
}

func (a awsClient) copy(c *call, from string, version Version, to string) error {
	_, err := a.s3.CopyObject(c.ctx, &s3.CopyObjectInput{
		Bucket: &a.bucket, Key: &to, CopySource: new(s3utils.EncodePath(a.bucket + "/" + from)), CopySourceIfMatch: new(version.quoted()),
		ServerSideEncryption: a.encryption(), SSEKMSKeyId: optional(a.kmsKey),
	}, c.viaSDK)
	return err
}

func (a awsClient) delete(c *call, keys []string) error {
	if len(keys) == 1 {
		_, err := a.s3.DeleteObject(c.ctx, &s3.DeleteObjectInput{Bucket: &a.bucket, Key: &keys[0]}, c.viaSDK)
		return err
	}
	objects := make([]types.ObjectIdentifier, len(keys))
	for i := range keys {
		objects[i].Key = &keys[i]
	}
	out, err := a.s3.DeleteObjects(c.ctx, &s3.DeleteObjectsInput{
		Bucket: &a.bucket, Delete: &types.Delete{Objects: objects, Quiet: new(true)},
	}, c.viaSDK)
	if err != nil || len(out.Errors) == 0 {
		return err
	}
	return &smithy.GenericAPIError{Code: aws.ToString(out.Errors[0].Code), Message: aws.ToString(out.Errors[0].Message)}
}

func (awsClient) keysPerDelete() int { return deleteBatch }

// scrub has nothing to do: S3 completes an upload wholly or not at all.
func (awsClient) scrub(*call, string) error { return nil }

func (a awsClient) startUpload(c *call, key string) (string, error) {
	out, err := a.s3.CreateMultipartUpload(c.ctx, &s3.CreateMultipartUploadInput{
		Bucket: &a.bucket, Key: &key, ChecksumAlgorithm: types.ChecksumAlgorithmCrc32c,
		ServerSideEncryption: a.encryption(), SSEKMSKeyId: optional(a.kmsKey),
	}, c.viaSDK)
	if err != nil {
		return "", err
	}
	return aws.ToString(out.UploadId), nil
}

func (a awsClient) uploadPart(c *call, ticket Ticket, number int, body *io.SectionReader, checksum string) error {
	_, err := a.s3.UploadPart(c.ctx, &s3.UploadPartInput{
		Bucket: &a.bucket, Key: &ticket.Key, UploadId: &ticket.ID, PartNumber: new(int32(number)),
		Body: body, ContentLength: new(body.Size()), ChecksumCRC32C: &checksum,
	}, c.viaSDK)
	return err
}

func (a awsClient) completeUpload(c *call, ticket Ticket) error {
	parts := make([]types.CompletedPart, len(ticket.Parts))
	for i, receipt := range ticket.Parts {
		version, checksum := splitReceipt(receipt)
		parts[i] = types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: new(version.quoted()), ChecksumCRC32C: &checksum}
	}
	_, err := a.s3.CompleteMultipartUpload(c.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &a.bucket, Key: &ticket.Key, UploadId: &ticket.ID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	}, c.viaSDK)
	return err
}

func (a awsClient) abortUpload(c *call, ticket Ticket) error {
	_, err := a.s3.AbortMultipartUpload(c.ctx, &s3.AbortMultipartUploadInput{Bucket: &a.bucket, Key: &ticket.Key, UploadId: &ticket.ID}, c.viaSDK)
	return err
}

func (a awsClient) listUploads(c *call, prefix string, after Ticket) (page []Ticket, next Ticket, err error) {
	out, err := a.s3.ListMultipartUploads(c.ctx, &s3.ListMultipartUploadsInput{
		Bucket: &a.bucket, Prefix: &prefix, KeyMarker: optional(after.Key), UploadIdMarker: optional(after.ID),
	}, c.viaSDK)
	if err != nil {
		return nil, next, err
	}
	for _, upload := range out.Uploads {
		page = append(page, Ticket{Key: aws.ToString(upload.Key), ID: aws.ToString(upload.UploadId)})
	}
	if aws.ToBool(out.IsTruncated) {
		next = Ticket{Key: aws.ToString(out.NextKeyMarker), ID: aws.ToString(out.NextUploadIdMarker)}
	}
	return page, next, nil
}

func (a awsClient) lifecycle(c *call) ([]lifecycleRule, error) {
	out, err := a.s3.GetBucketLifecycleConfiguration(c.ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: &a.bucket}, c.viaSDK)
	if err != nil {
		return nil, err
	}
	var rules []lifecycleRule
	for _, rule := range out.Rules {
		if rule.Status == types.ExpirationStatusEnabled {
			rules = append(rules, awsLifecycleRule(rule))
		}
	}
	return rules, nil
}

func awsLifecycleRule(from types.LifecycleRule) lifecycleRule {
	rule := lifecycleRule{id: aws.ToString(from.ID), prefix: aws.ToString(from.Prefix)} //nolint:staticcheck // old rules still use Prefix
	if filter := from.Filter; filter != nil {
		rule.prefix += aws.ToString(filter.Prefix)
		rule.tagged = filter.Tag != nil
		if filter.And != nil {
			rule.prefix += aws.ToString(filter.And.Prefix)
			rule.tagged = len(filter.And.Tags) > 0
		}
	}
	rule.expires = from.Expiration != nil && (aws.ToInt32(from.Expiration.Days) > 0 || from.Expiration.Date != nil)
	for _, transition := range from.Transitions {
		rule.movesTo = append(rule.movesTo, string(transition.StorageClass))
	}
	return rule
}

func (a awsClient) versioning(c *call) (string, error) {
	out, err := a.s3.GetBucketVersioning(c.ctx, &s3.GetBucketVersioningInput{Bucket: &a.bucket}, c.viaSDK)
	if err != nil {
		return "", err
	}
	return string(out.Status), nil
}
