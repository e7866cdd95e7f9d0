package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"ndfs/remote"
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
	usesCRC     bool    // and not MD5
}

func newUpload(s *store, path string, replace bool) *upload {
	u := &upload{store: s, path: path, key: aws.String(keyOf(path)), metadata: map[string]string{uploadMarkerKey: rand.Text()}}
	if !replace {
		u.ifNoneMatch = aws.String("*")
	}
	return u
}

func (u *upload) putWhole(ctx context.Context, p *part) error {
	md5, crc := u.checksum(p)
	return u.confirmPublished(ctx, u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &u.store.bucket, Key: u.key, Metadata: u.metadata, IfNoneMatch: u.ifNoneMatch,
			Body: p.body(), ContentMD5: md5, ChecksumCRC32: crc,
		}, unsignedBody)
		return err
	}))
}

// begin starts a multipart upload with the settings of in. If a reply is lost, an
// empty upload stays behind, which nothing tells from someone else's.
func (u *upload) begin(ctx context.Context, in s3.CreateMultipartUploadInput) (out *s3.CreateMultipartUploadOutput, err error) {
	in.Bucket, in.Key, in.Metadata = &u.store.bucket, u.key, u.metadata
	err = u.store.step(ctx, func(ctx context.Context, client *s3.Client) (err error) {
		out, err = client.CreateMultipartUpload(ctx, &in)
		return err
	})
	if err != nil {
		return nil, err
	}
	if aws.ToString(out.UploadId) == "" {
		return nil, errors.New("the store gave the upload no id")
	}
	u.id = out.UploadId
	return out, remote.RecordLeftover(ctx, remote.Leftover{Path: u.path, ID: *u.id})
}

func (u *upload) putPart(ctx context.Context, number int32, p *part) (types.CompletedPart, error) {
	md5, crc := u.checksum(p)
	sent := types.CompletedPart{PartNumber: &number, ChecksumCRC32: crc}
	err := u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		out, err := client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &u.store.bucket, Key: u.key, UploadId: u.id, PartNumber: &number,
			Body: p.body(), ContentMD5: md5, ChecksumCRC32: crc,
		}, unsignedBody)
		if err == nil {
			sent.ETag = out.ETag
		}
		return err
	})
	return sent, err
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
	err := u.store.abortUpload(ctx, u.path, *u.id)
	if err == nil {
		u.id = nil
	}
	return err
}

func (s *store) abortUpload(ctx context.Context, path, id string) error {
	err := s.step(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &s.bucket, Key: aws.String(keyOf(path)), UploadId: &id})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
