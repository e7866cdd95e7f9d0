package minio

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/internal/testkit"
)

// Bucket is a bucket of one test's own. Keys have no leading slash.
type Bucket struct {
	*Server
	Name string
}

// NewBucket makes an empty bucket on the shared server.
func NewBucket(t testing.TB) *Bucket {
	t.Helper()
	return Shared(t).NewBucket(t)
}

// NewBucket makes an empty bucket.
func (s *Server) NewBucket(t testing.TB) *Bucket {
	t.Helper()
	b := &Bucket{s, "b" + strings.ToLower(rand.Text()[:10])}
	_, err := s.Client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &b.Name})
	testkit.Must(t, err)
	return b
}

// URL returns the s3:// location of a key or prefix.
func (b *Bucket) URL(key string) string { return "s3://" + path.Join(b.Name, key) }

// Put writes or replaces an object.
func (b *Bucket) Put(t testing.TB, key string, data []byte) {
	t.Helper()
	b.put(t, key, bytes.NewReader(data))
}

// PutFile copies a local file to key, or a local folder's files beneath it.
func (b *Bucket) PutFile(t testing.TB, key, local string) {
	t.Helper()
	testkit.Must(t, filepath.WalkDir(local, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		relative, err := filepath.Rel(local, name)
		b.put(t, path.Join(key, relative), file)
		return err
	}))
}

func (b *Bucket) put(t testing.TB, key string, body io.ReadSeeker) {
	t.Helper()
	_, err := b.Client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: &b.Name, Key: &key, Body: body},
		s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	testkit.Must(t, err)
}

// Get returns an object's bytes.
func (b *Bucket) Get(t testing.TB, key string) []byte {
	t.Helper()
	data, err := b.TryGet(key)
	testkit.Must(t, err)
	return data
}

// TryGet is Get for an object that may have gone.
func (b *Bucket) TryGet(key string) ([]byte, error) {
	out, err := b.Client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &b.Name, Key: &key})
	if err != nil {
		return nil, err
	}
	defer out.Body.Close()
	return io.ReadAll(out.Body)
}

// Remove deletes an object.
func (b *Bucket) Remove(t testing.TB, key string) {
	t.Helper()
	_, err := b.Client.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: &b.Name, Key: &key})
	testkit.Must(t, err)
}

// Keys returns the keys of the first thousand objects.
func (b *Bucket) Keys(t testing.TB) (keys []string) {
	t.Helper()
	out, err := b.Client.ListObjectsV2(context.Background(), &s3.ListObjectsV2Input{Bucket: &b.Name})
	testkit.Must(t, err)
	for _, object := range out.Contents {
		keys = append(keys, *object.Key)
	}
	return keys
}

// Uploads counts the unfinished multipart uploads of a key.
func (b *Bucket) Uploads(t testing.TB, key string) int {
	t.Helper()
	out, err := b.Client.ListMultipartUploads(context.Background(), &s3.ListMultipartUploadsInput{Bucket: &b.Name, Prefix: &key})
	testkit.Must(t, err)
	return len(out.Uploads)
}

// AllowAnyone permits actions such as "s3:GetObject" without credentials.
func (b *Bucket) AllowAnyone(t testing.TB, actions ...string) {
	t.Helper()
	policy := fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
		"Action": ["%s"], "Resource": ["arn:aws:s3:::%[2]s", "arn:aws:s3:::%[2]s/*"]}]}`, strings.Join(actions, `", "`), b.Name)
	_, err := b.Client.PutBucketPolicy(context.Background(), &s3.PutBucketPolicyInput{Bucket: &b.Name, Policy: aws.String(policy)})
	testkit.Must(t, err)
}
