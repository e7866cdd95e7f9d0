package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"ndfs/remote"
)

// The SDK takes more processor time to make a request than all the rest of a small read.
// A signature need not cover Range, so the reads of one file share a request that it has made.

const (
	// signatureLife is far within the minutes for which a store accepts one.
	signatureLife = time.Second
	// maxSigned bounds the files whose requests are kept.
	maxSigned = 256
)

// signedGet is a request for one version of a file. It lacks only a range, and never changes.
type signedGet struct {
	request *http.Request
	// session tells whether the region or the credentials have been renewed since.
	session *session
	// at has no monotonic part, since that clock stops while a machine is suspended.
	at time.Time
}

// getRange returns a successful reply, whose body the caller closes.
func (s *store) getRange(ctx context.Context, used *session, file remote.Info, off, n int64) (*http.Response, error) {
	key := file.Path + "\x00" + file.Version
	if shared, ok := s.signed.Get(key); ok && shared.session == used && time.Since(shared.at).Abs() < signatureLife {
		// Its credentials may have expired since, and then the SDK has newer ones.
		if reply, err := shared.send(ctx, off, n); !hasStatus(err, http.StatusBadRequest) && !errors.Is(err, fs.ErrPermission) {
			return reply, err
		}
	}
	signed := signedGet{session: used, at: time.Now().Round(0)}
	input := &s3.GetObjectInput{Bucket: &s.bucket, Key: aws.String(keyOf(file.Path)), IfMatch: aws.String(`"` + file.Version + `"`)}
	if _, err := used.client.GetObject(ctx, input, s3.WithAPIOptions(signed.intercept)); err != nil {
		return nil, err
	}
	s.signed.Put(key, signed, 1)
	reply, err := signed.send(ctx, off, n)
	if hasCode(err, "RequestTimeTooSkewed") {
		// The SDK learns the store's time from any reply that it sees, even a refusal.
		_, _ = used.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: input.Bucket, Key: input.Key})
	}
	return reply, err
}

func (g *signedGet) send(ctx context.Context, off, n int64) (*http.Response, error) {
	request := g.request.Clone(ctx)
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", off, off+n-1))
	reply, err := g.session.http.Do(request)
	if err != nil || reply.StatusCode < http.StatusMultipleChoices {
		return reply, err
	}
	defer reply.Body.Close()
	return nil, readRefusal(reply)
}

// intercept makes an operation end just before it would send its request.
func (g *signedGet) intercept(stack *middleware.Stack) error {
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("KeepRequest", func(
		_ context.Context, in middleware.DeserializeInput, _ middleware.DeserializeHandler,
	) (middleware.DeserializeOutput, middleware.Metadata, error) {
		g.request = in.Request.(*smithyhttp.Request).Build(context.Background())
		return middleware.DeserializeOutput{Result: new(s3.GetObjectOutput)}, middleware.Metadata{}, nil
	}), middleware.Before)
}
