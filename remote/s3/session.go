package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"ndfs/remote"
	"ndfs/remote/retry"
)

const (
	defaultRegion = "us-east-1"
	// maxRenewals lets one request get both a new region and new credentials.
	maxRenewals = 2
)

// session is an SDK client for one region, with the credentials that the profile
// files gave when it was made.
type session struct {
	client *s3.Client
	http   *http.Client
	creds  *credentialSource // nil if requests go unsigned
}

func loadSession(ctx context.Context, opts Options) (*session, error) {
	stamp := profileStamp()
	load := []func(*config.LoadOptions) error{
		config.WithRegion(opts.Region),
		config.WithDefaultRegion(defaultRegion),
		config.WithSharedConfigProfile(opts.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithLogger(logging.Nop{}),
	}
	if opts.NoSignRequest {
		load = append(load, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	cfg, err := config.LoadDefaultConfig(ctx, load...)
	if err != nil {
		return nil, fmt.Errorf("AWS configuration: %w", err)
	}
	s := &session{http: newHTTPClient(cfg.HTTPClient)}
	if !opts.NoSignRequest {
		s.creds = &credentialSource{source: cfg.Credentials, stamp: stamp}
		cfg.Credentials = s.creds
	}
	s.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.HTTPClient = s.http
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.UsePathStyle = opts.PathStyle
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // ranges have none
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired // uploads bring their own
		o.UseARNRegion = true
		o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
		if opts.Endpoint != "" {
			o.BaseEndpoint = &opts.Endpoint
		}
	})
	if endpoint := s.client.Options().BaseEndpoint; endpoint != nil {
		return s, checkEndpoint(*endpoint)
	}
	return s, nil
}

// leaveEncodingUnsigned removes the step that sets Accept-Encoding before signing.
// Google's front end changes that header, so the transport sets it instead.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // an operation may lack it
	return nil
}

// step calls send within a retry.Step.
func (s *store) step(ctx context.Context, request func(context.Context, *s3.Client) error) error {
	return retry.Step(ctx, func(ctx context.Context) error { return s.send(ctx, request) })
}

// slowStep is step for a request that the store may work on for minutes without a
// word. Meanwhile it asks for the object at path, to see that the store is still there.
func (s *store) slowStep(ctx context.Context, path string, request func(context.Context, *s3.Client) error) error {
	return retry.Slow(ctx, func(ctx context.Context) error { return s.send(ctx, request) }, func(ctx context.Context) bool {
		_, err := s.session.Load().client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: aws.String(keyOf(path))})
		reply := replyOf(err)
		return err == nil || (reply != nil && !errors.Is(reply, remote.ErrUnavailable))
	})
}

// send makes a request through the SDK.
func (s *store) send(ctx context.Context, request func(context.Context, *s3.Client) error) error {
	return s.inSession(ctx, func(used *session) error { return request(ctx, used.client) })
}

// inSession makes a request, and repeats it only if the reply shows that another
// region or newer credentials would succeed.
func (s *store) inSession(ctx context.Context, request func(*session) error) error {
	for renewals := 0; ; renewals++ {
		used := s.session.Load()
		err := request(used)
		if err == nil {
			return nil
		}
		if renewals == maxRenewals || !s.renewSession(ctx, used, err) {
			return s.failure(ctx, used, err)
		}
	}
}

// failure turns the SDK's error into the store's.
func (s *store) failure(ctx context.Context, used *session, err error) error {
	if ctx.Err() == nil {
		return classify(err, used.creds)
	}
	if errors.Is(context.Cause(ctx), remote.ErrUnavailable) {
		// After a stall, the idle connections may be just as dead.
		used.http.CloseIdleConnections()
	}
	return ctx.Err()
}

// renewSession replaces the session used, if err shows that its region is wrong or
// its credentials may be stale. It reports whether to repeat the request.
func (s *store) renewSession(ctx context.Context, used *session, err error) bool {
	reply := replyOf(err)
	region := used.client.Options().Region
	named := s.regionAfter(ctx, used.client, reply)
	moved := named != "" && named != region
	if !moved && !used.creds.mayBeStale(reply, err) {
		return false
	}
	s.renewing.Lock()
	defer s.renewing.Unlock()
	if s.session.Load() != used {
		return true
	}
	if moved {
		next := *used
		next.client = s3.New(used.client.Options(), func(o *s3.Options) { o.Region = named })
		s.session.Store(&next)
		return true
	}
	opts := s.opts
	opts.Region = region
	next, loadErr := loadSession(ctx, opts)
	if loadErr != nil {
		return false // a file may be half written; the next failure reads it again
	}
	next.creds.last.Store(used.creds.last.Load())
	s.session.Store(next)
	used.http.CloseIdleConnections()
	return true
}
