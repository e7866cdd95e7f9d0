package s3

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"ndfs/remote/retry"
)

// idleConnections exceeds the number of reads that run at once.
const idleConnections = 128

// newHTTPClient starts from the SDK's client, which knows of proxies and AWS_CA_BUNDLE.
func newHTTPClient(configured aws.HTTPClient) *http.Client {
	base, ok := configured.(*awshttp.BuildableClient)
	if !ok {
		base = awshttp.NewBuildableClient()
	}
	t := base.GetTransport()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
	t.DisableCompression = true // an object stored with a Content-Encoding must arrive as stored
	// HTTP/2 would squeeze all parallel reads through one connection.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	if t.TLSClientConfig == nil {
		t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	t.TLSClientConfig.NextProtos = nil
	t.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	return &http.Client{
		Transport: transport{t},
		// A redirect needs a new signature, so the session follows it.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// transport reports the progress of uploads, and of the blanks that S3 sends
// while it joins parts, so that a slow link is not taken for a stalled one.
type transport struct{ *http.Transport }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.Transport.RoundTrip(request)
	}
	ctx := request.Context()
	if request.Body != nil && request.Body != http.NoBody {
		request = request.WithContext(ctx)
		request.Body = watchedBody{request.Body, ctx}
	}
	response, err := t.Transport.RoundTrip(request)
	if err == nil {
		response.Body = watchedBody{response.Body, ctx}
	}
	return response, err
}

type watchedBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		retry.Progress(b.ctx)
	}
	return n, err
}
