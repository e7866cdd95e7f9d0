package lights3_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

var bucket = aws.String(lights3.Bucket)

func clientOf(s *lights3.Server) *s3.Client {
	return s3.New(s3.Options{BaseEndpoint: aws.String(s.Endpoint()), Region: "us-east-1", UsePathStyle: true})
}

func holds(t *testing.T, s *lights3.Server, key, want string) {
	t.Helper()
	if status, got, _ := get(t, s, key, nil); status != http.StatusOK || got != want {
		t.Errorf("%s: status %d with %d bytes, %.20q", key, status, len(got), got)
	}
}

func refused(t *testing.T, err error, code string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), code) {
		t.Errorf("got %v, want %s", err, code)
	}
}

func TestPutCopyAndDelete(t *testing.T) {
	s, _ := serve(t, digits, "old")
	client, ctx := clientOf(s), t.Context()
	put, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: aws.String("d/a b"), Body: strings.NewReader("new")})
	testkit.Must(t, err)
	_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: aws.String("old"), IfNoneMatch: aws.String("*")})
	refused(t, err, "PreconditionFailed")
	holds(t, s, "old", digits)
	_, err = client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: bucket, Key: aws.String("old"), CopySource: aws.String("bucket/d/a%20b"), CopySourceIfMatch: put.ETag})
	testkit.Must(t, err)
	holds(t, s, "old", "new")

	_, err = client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: aws.String("d/a b")})
	testkit.Must(t, err)
	_, err = client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: aws.String("old")}}}})
	testkit.Must(t, err)
	left, err := client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket})
	if err != nil || len(left.Contents) > 0 {
		t.Errorf("left: %v, %v", left, err)
	}
}

func TestUploadsInParts(t *testing.T) {
	large := strings.Repeat("x", 5<<20)
	for discard, want := range map[bool]string{false: large + "234", true: strings.Repeat("\x00", len(large)+3)} {
		s, _ := serve(t, digits, "source")
		s.Discard(discard)
		client, ctx, key := clientOf(s), t.Context(), aws.String("a")
		begun, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})
		testkit.Must(t, err)
		copyPart := func(number int32) types.CompletedPart {
			out, err := client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
				Bucket: bucket, Key: key, UploadId: begun.UploadId, PartNumber: &number,
				CopySource: aws.String("bucket/source"), CopySourceRange: aws.String("bytes=2-4"),
			})
			testkit.Must(t, err)
			return types.CompletedPart{PartNumber: &number, ETag: out.CopyPartResult.ETag}
		}
		first, last := copyPart(1), copyPart(3)
		sent, err := client.UploadPart(ctx, &s3.UploadPartInput{Bucket: bucket, Key: key, UploadId: begun.UploadId, PartNumber: aws.Int32(2), Body: strings.NewReader(large)})
		testkit.Must(t, err)
		middle := types.CompletedPart{PartNumber: aws.Int32(2), ETag: sent.ETag}
		complete := func(parts ...types.CompletedPart) error {
			_, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
				Bucket: bucket, Key: key, UploadId: begun.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			})
			return err
		}
		refused(t, complete(first, middle), "EntityTooSmall")
		refused(t, complete(middle, first), "InvalidPart")
		testkit.Must(t, complete(middle, last))
		holds(t, s, "a", want)
		_, err = client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: begun.UploadId})
		refused(t, err, "NoSuchUpload")
		if counts := s.Counts(); counts.Received != int64(len(large)) || counts.Copied != 6 {
			t.Errorf("the counts are %+v", counts)
		}
	}
}

func TestTheLinkDelaysAnUpload(t *testing.T) {
	const size = 100_000
	s, _ := serve(t, "")
	s.Set(lights3.Link{Latency: 100 * time.Millisecond, Bandwidth: 10 * size})
	if took := testkit.Timed(func() {
		_, err := clientOf(s).PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: aws.String("a"), Body: bytes.NewReader(make([]byte, size))})
		testkit.Must(t, err)
	}); took < 200*time.Millisecond {
		t.Errorf("it took only %s", took)
	}
}
