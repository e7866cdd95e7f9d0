package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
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
	u.usesCRC = isDirectoryBucket(s.bucket) // it refuses MD5
	if !replace {
		u.ifNoneMatch = aws.String("*")
	}
	return u
}

// bodyOptions returns the options for all attempts at one request with a body.
//
// The signature does not hash the body, since the store checks it against its checksum.
// The first attempt saves the round trip of Expect. Later ones ask, since a store that
// refuses a body may hang up before its reply is read.
func bodyOptions() func(*s3.Options) {
	first := true
	return func(o *s3.Options) {
		o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
		if first {
			o.ContinueHeaderThresholdBytes, first = -1, false
		}
	}
}

func (u *upload) putWhole(ctx context.Context, p *part) error {
	md5, crc := u.checksum(p)
	withBody := bodyOptions()
	return u.publish(ctx, func() error {
		return u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
			_, err := client.PutObject(ctx, &s3.PutObjectInput{
				Bucket: &u.store.bucket, Key: u.key, Metadata: u.metadata, IfNoneMatch: u.ifNoneMatch,
				Body: p.body(), ContentMD5: md5, ChecksumCRC32: crc,
			}, withBody)
			return err
		})
	})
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
	withBody := bodyOptions()
	err := u.store.step(ctx, func(ctx context.Context, client *s3.Client) error {
		out, err := client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &u.store.bucket, Key: u.key, UploadId: u.id, PartNumber: &number,
			Body: p.body(), ContentMD5: md5, ChecksumCRC32: crc,
		}, withBody)
		if err == nil {
			sent.ETag = out.ETag
		}
		return err
	})
	return sent, err
}

// errUnconfirmed is for a 200 without a result. A store may send its status before it
// has done the work, so the status alone shows nothing.
var errUnconfirmed = unavailable(errors.New("the reply ended without a result"))

func (u *upload) complete(ctx context.Context, parts []types.CompletedPart) error {
	// The upload may have taken hours, and some stores ignore If-None-Match.
	if u.ifNoneMatch != nil && errors.Is(u.checkAbsent(ctx), fs.ErrExist) {
		return fs.ErrExist
	}
	err := u.publish(ctx, func() error {
		return u.store.slowStep(ctx, u.path, func(ctx context.Context, client *s3.Client) error {
			out, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
				Bucket: &u.store.bucket, Key: u.key, UploadId: u.id, IfNoneMatch: u.ifNoneMatch,
				MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			})
			if err == nil && out.ETag == nil {
				return errUnconfirmed
			}
			return err
		})
	})
	if err == nil {
		u.id = nil
	}
	return err
}

func (u *upload) checkAbsent(ctx context.Context) error {
	switch _, err := u.store.stat(ctx, u.path); {
	case err == nil:
		return fs.ErrExist
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}

// lastLook is how long a store that has just been given up gets to show the object.
const lastLook = time.Second

// publish runs the step that makes the object visible. If one attempt succeeded but
// its response was lost, the next attempt fails. So after a failure, this checks
// whether the object is now the writer's own, and if so returns nil.
func (u *upload) publish(ctx context.Context, step func() error) error {
	err := step()
	if u.ifNoneMatch != nil && notImplemented(err) {
		// Backblaze B2 has no conditional writes. Looking first is the next best thing.
		if err := u.checkAbsent(ctx); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("the store has no conditional writes, and does not show whether the file exists, so --force is needed: %w", err)
		} else if err != nil {
			return err
		}
		u.ifNoneMatch = nil
		err = step()
	}
	switch {
	case hasStatus(err, http.StatusPreconditionFailed):
		err = fs.ErrExist
	case errors.Is(err, remote.ErrUnavailable):
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastLook)
		defer cancel()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if out, headErr := u.store.head(ctx, u.path); headErr == nil && out.Metadata[uploadMarkerKey] == u.metadata[uploadMarkerKey] {
		return nil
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
