package minio

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"ndfs/internal/testkit"
)

// RawGets times fetching an object from endpoint in 32 ranges side by side, keeping nothing.
func (b *Bucket) RawGets(t testing.TB, endpoint, key string, size int64) time.Duration {
	const streams = 32
	client := s3.New(b.Client.Options(), func(o *s3.Options) { o.BaseEndpoint = &endpoint })
	return testkit.Timed(func() {
		var gets errgroup.Group
		for i := range int64(streams) {
			gets.Go(func() error {
				span := fmt.Sprintf("bytes=%d-%d", size*i/streams, size*(i+1)/streams-1)
				out, err := client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &b.Name, Key: &key, Range: aws.String(span)})
				if err != nil {
					return err
				}
				defer out.Body.Close()
				// io.Discard would read 8 KiB at a time.
				_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, out.Body, make([]byte, 256<<10))
				return err
			})
		}
		testkit.Must(t, gets.Wait())
	})
}
