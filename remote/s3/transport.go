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

// idleConnections is how many connections are kept for reuse. It is meant to
// cover a batch of small reads. It does not limit them.
const idleConnections = 256

// newHTTPClient starts from the SDK's client, which honours proxies and
// AWS_CA_BUNDLE.
func newHTTPClient(configured aws.HTTPClient) *http.Client {
	base, ok := configured.(*awshttp.BuildableClient)
	if !ok {
		base = awshttp.NewBuildableClient()
	}
	t := base.GetTransport()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
	t.DisableCompression = true // an object stored with a Content-Encoding must arrive as stored
	// HTTP/2 would send all parallel reads through one TCP connection, which is
	// slower.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	if t.TLSClientConfig == nil {
		t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	t.TLSClientConfig.NextProtos = nil
	t.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	return &http.Client{
		Transport: transport{t},
		// A redirected request needs a new signature, so store.inSession repeats it
		// instead.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// transport calls retry.Progress while an upload moves bytes, and while S3 sends
// whitespace as it joins the parts. A slow link is then not mistaken for a stall.
type transport struct{ *http.Transport }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	request = request.Clone(ctx)
	request.Header.Set("Accept-Encoding", "identity")
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = progressBody{request.Body, ctx}
	}
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if request.Method != http.MethodGet {
		response.Body = progressBody{response.Body, ctx}
	}
	liftRegion(response)
	return response, nil
}

type progressBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b progressBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		retry.Progress(b.ctx)
	}
	return n, err
}
