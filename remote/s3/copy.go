package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"ndfs/remote"
)

// copyPartSize is the most that one request copies, unless an object has too many
// such parts. Each request is about as slow as one connection.
const copyPartSize = 32 << 20

// copier copies one version of an object inside the store. The copy keeps the
// source's metadata, storage class and encryption key.
type copier struct {
	*upload
	source          remote.Info
	head            *s3.HeadObjectOutput
	copySource, tag *string
}

func (s *store) copy(ctx context.Context, source remote.Info, to string) (err error) {
	bucket := s.bucket
	if arn.IsARN(bucket) {
		bucket += "/object"
	}
	c := copier{
		upload: newUpload(s, to, true), source: source,
		copySource: aws.String(bucket + httpbinding.EscapePath(source.Path, false)),
		tag:        aws.String(`"` + source.Version + `"`),
	}
	if c.head, err = c.checkSource(ctx); err != nil {
		return err
	}
	if source.Size > copyPartSize {
		if err = c.copyParts(ctx); err == nil {
			return nil
		}
		err = errors.Join(err, c.abort(context.WithoutCancel(ctx)))
		// Google Cloud Storage cannot copy a part, but copies any object whole.
		if !notImplemented(err) {
			return err
		}
	}
	return c.copyWhole(ctx)
}

func (c *copier) checkSource(ctx context.Context) (*s3.HeadObjectOutput, error) {
	head, err := c.store.head(ctx, c.source.Path)
	if err == nil && versionOf(head.ETag) != c.source.Version {
		return nil, remote.ErrChanged
	}
	return head, sourceError(err)
}

// sourceError interprets the error of a request that names a version of the source.
func sourceError(err error) error {
	if hasStatus(err, http.StatusPreconditionFailed) || (errors.Is(err, fs.ErrNotExist) && !hasCode(err, "NoSuchUpload")) {
		return remote.ErrChanged
	}
	return err
}

func (c *copier) step(ctx context.Context, request func(context.Context, *s3.Client) error) error {
	if err := c.store.copying.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.store.copying.Release(1)
	return sourceError(c.store.slowStep(ctx, c.source.Path, request))
}

// encryption names a key only if the source has one of KMS. The bucket's default
// then does not weaken it.
func (c *copier) encryption() (types.ServerSideEncryption, *string) {
	if c.head.SSEKMSKeyId == nil {
		return "", nil
	}
	return c.head.ServerSideEncryption, c.head.SSEKMSKeyId
}

func (c *copier) copyWhole(ctx context.Context) error {
	encryption, key := c.encryption()
	return c.step(ctx, func(ctx context.Context, client *s3.Client) error {
		out, err := client.CopyObject(ctx, &s3.CopyObjectInput{
			Bucket: &c.store.bucket, Key: c.key, CopySource: c.copySource, CopySourceIfMatch: c.tag,
			StorageClass: c.head.StorageClass, ServerSideEncryption: encryption, SSEKMSKeyId: key,
		})
		if err == nil && (out.CopyObjectResult == nil || out.CopyObjectResult.ETag == nil) {
			return errUnconfirmed
		}
		return err
	})
}

func (c *copier) copyParts(ctx context.Context) error {
	marker := c.metadata[uploadMarkerKey]
	maps.Copy(c.metadata, c.head.Metadata)
	c.metadata[uploadMarkerKey] = marker
	encryption, key := c.encryption()
	_, err := c.begin(ctx, s3.CreateMultipartUploadInput{
		ContentType: c.head.ContentType, ContentEncoding: c.head.ContentEncoding, ContentLanguage: c.head.ContentLanguage,
		ContentDisposition: c.head.ContentDisposition, CacheControl: c.head.CacheControl,
		StorageClass: c.head.StorageClass, ServerSideEncryption: encryption, SSEKMSKeyId: key,
	})
	if err != nil {
		return err
	}
	size := max(copyPartSize, c.source.Size/maxParts+1)
	parts := make([]types.CompletedPart, (c.source.Size+size-1)/size)
	err = sideBySide(ctx, len(parts), func(i int) error {
		start := int64(i) * size
		parts[i].PartNumber = aws.Int32(int32(i + 1))
		return c.step(ctx, func(ctx context.Context, client *s3.Client) error {
			out, err := client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
				Bucket: &c.store.bucket, Key: c.key, UploadId: c.id, PartNumber: parts[i].PartNumber,
				CopySource: c.copySource, CopySourceIfMatch: c.tag,
				CopySourceRange: aws.String(fmt.Sprintf("bytes=%d-%d", start, min(start+size, c.source.Size)-1)),
			})
			if err != nil {
				return err
			} else if out.CopyPartResult == nil || out.CopyPartResult.ETag == nil {
				return errUnconfirmed
			}
			parts[i].ETag = out.CopyPartResult.ETag
			return nil
		})
	})
	if err != nil {
		return err
	}
	// A store that ignores the condition may have mixed two versions.
	if _, err := c.checkSource(ctx); err != nil {
		return err
	}
	return c.complete(ctx, parts)
}
