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

	"ndfs/remote"
	"ndfs/remote/retry"
)

const (
	defaultRegion = "us-east-1"
	// maxCorrections allows one request a new region and new credentials.
	maxCorrections = 2
)

// session is a client for one region and one reading of the profile files.
type session struct {
	client *s3.Client
	http   *http.Client
	keys   *keys // nil if requests go unsigned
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
		s.keys = &keys{source: cfg.Credentials, stamp: stamp}
		cfg.Credentials = s.keys
	}
	s.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.HTTPClient = s.http
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.UsePathStyle = opts.PathStyle
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // ranges have none
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired // uploads send MD5, which all stores take
		if opts.Endpoint != "" {
			o.BaseEndpoint = &opts.Endpoint
		}
	})
	if endpoint := s.client.Options().BaseEndpoint; endpoint != nil {
		return s, checkEndpoint(*endpoint)
	}
	return s, nil
}

// step is send as one retried step of a longer call.
func (s *store) step(ctx context.Context, request func(context.Context, *s3.Client) error) error {
	return retry.Step(ctx, func(ctx context.Context) error { return s.send(ctx, request) })
}

// send makes a request, and repeats it only if the reply shows that another
// region or newer credentials would succeed.
func (s *store) send(ctx context.Context, request func(context.Context, *s3.Client) error) error {
	for corrections := 0; ; corrections++ {
		used := s.session.Load()
		err := request(ctx, used.client)
		if err == nil {
			return nil
		}
		if corrections == maxCorrections || !s.correct(ctx, used, err) {
			return s.failure(ctx, used, err)
		}
	}
}

// failure turns the SDK's error into the store's.
func (s *store) failure(ctx context.Context, used *session, err error) error {
	if ctx.Err() == nil {
		return classify(err, used.keys)
	}
	if errors.Is(context.Cause(ctx), remote.ErrUnavailable) {
		// After a stall, the idle connections may be just as dead.
		used.http.CloseIdleConnections()
	}
	return ctx.Err()
}

// correct replaces the session that met err, and says whether to try again.
func (s *store) correct(ctx context.Context, used *session, err error) bool {
	reply := replyOf(err)
	region := used.client.Options().Region
	moved := reply != nil && reply.region != "" && reply.region != region
	if !moved && !used.keys.outdated(reply, err) {
		return false
	}
	s.renewing.Lock()
	defer s.renewing.Unlock()
	if s.session.Load() != used {
		return true
	}
	if moved {
		next := *used
		next.client = s3.New(used.client.Options(), func(o *s3.Options) { o.Region = reply.region })
		s.session.Store(&next)
		return true
	}
	opts := s.opts
	opts.Region = region
	next, loadErr := loadSession(ctx, opts)
	if loadErr != nil {
		return false // perhaps a half-written file: the next refusal reads it again
	}
	next.keys.last.Store(used.keys.last.Load())
	s.session.Store(next)
	used.http.CloseIdleConnections()
	return true
}
