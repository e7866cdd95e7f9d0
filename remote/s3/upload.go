package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// uploadMarkerKey is the metadata key of a random value, by which a writer
// recognises the object that it wrote.
const uploadMarkerKey = "ndfs-upload"

// upload makes the requests that write one object.
type upload struct {
	store       *store
	path        string
	key         *string
	ifNoneMatch *string
	metadata    map[string]string
	id          *string // of an unfinished multipart upload
}

func newUpload(s *store, path string, replace bool) *upload {
	u := &upload{store: s, path: path, key: aws.String(keyOf(path)), metadata: map[string]string{uploadMarkerKey: rand.Text()}}
	if !replace {
		u.ifNoneMatch = aws.String("*")
	}
	return u
}

// contentMD5 returns the Content-MD5 header. The store checks the body against it,
// so the signature need not hash the body a second time.
func contentMD5(data []byte) *string {
	sum := md5.Sum(data)
	return aws.String(base64.StdEncoding.EncodeToString(sum[:]))
}

var unsignedBody = s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)

func (u *upload) putWhole(ctx context.Context, data []byte) error {
	sum := contentMD5(data)
	return u.confirmPublished(ctx, u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &u.store.bucket, Key: u.key, Metadata: u.metadata, IfNoneMatch: u.ifNoneMatch,
			Body: bytes.NewReader(data), ContentMD5: sum,
		}, unsignedBody)
		return err
	}))
}

func (u *upload) begin(ctx context.Context) error {
	return u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		out, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &u.store.bucket, Key: u.key, Metadata: u.metadata})
		if err == nil {
			u.id = out.UploadId
		}
		return err
	})
}

func (u *upload) putPart(ctx context.Context, number int32, data []byte) (types.CompletedPart, error) {
	part, sum := types.CompletedPart{PartNumber: &number}, contentMD5(data)
	err := u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		out, err := client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &u.store.bucket, Key: u.key, UploadId: u.id, PartNumber: &number,
			Body: bytes.NewReader(data), ContentMD5: sum,
		}, unsignedBody)
		if err == nil {
			part.ETag = out.ETag
		}
		return err
	})
	return part, err
}

func (u *upload) complete(ctx context.Context, parts []types.CompletedPart) error {
	err := u.confirmPublished(ctx, u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &u.store.bucket, Key: u.key, UploadId: u.id, IfNoneMatch: u.ifNoneMatch,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		return err
	}))
	if err == nil {
		u.id = nil
	}
	return err
}

// confirmPublished interprets the error of the request that publishes the object.
// If one attempt succeeded but its response was lost, the next attempt fails. So
// this checks whether the object is now the writer's own, and if so returns nil.
func (u *upload) confirmPublished(ctx context.Context, err error) error {
	taken := hasStatus(err, http.StatusPreconditionFailed)
	if !taken && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if out, headErr := u.store.head(ctx, u.path); headErr == nil && out.Metadata[uploadMarkerKey] == u.metadata[uploadMarkerKey] {
		return nil
	}
	if taken {
		return fs.ErrExist
	}
	return err
}

func (u *upload) abort(ctx context.Context) error {
	if u.id == nil {
		return nil
	}
	err := u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &u.store.bucket, Key: u.key, UploadId: u.id})
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	u.id = nil
	return nil
}
