// Package web reads files over HTTP, for the stores https and hf.
//
// It follows redirects by itself, because Go's client would pass a token on to other
// ports and subdomains, and would send a signed URL as the next request's Referer. No
// error of this package holds a URL's query. Each call makes one attempt.
package web

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"ndfs/remote/retry"
)

const (
	maxRedirects = 10
	// idleConnections is meant to cover a batch of small reads.
	idleConnections = 256
	// A body that is not wanted is still read if it is this short, which keeps its connection.
	drainBytes = 8 << 10
)

// Site is a server that a client knows more about than HTTP says.
type Site interface {
	// Token returns the bearer token for a request to u, or nothing.
	Token(u *url.URL) (string, error)
	// Explain may improve the error for a refusal.
	Explain(reply *http.Response, refusal *StatusError)
}

// Client is safe for concurrent use.
type Client struct {
	transport *http.Transport
	home      string
	site      Site
	pauses    pauses
}

// NewClient returns a client that honours the variables for proxies and certificates.
// home is the host that the user has named. site may be nil.
func NewClient(home string, site Site) *Client {
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         new(net.Dialer).DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout: time.Minute,
		MaxIdleConns:        idleConnections,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
		// HTTP/2 would send all parallel reads through one TCP connection, which is slower.
		Protocols: new(http.Protocols),
	}
	t.Protocols.SetHTTP1(true)
	return &Client{transport: t, home: home, site: site}
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Get follows all redirects, and asks for n bytes at off unless n is 0. A status other
// than 200 or 206 gives a [StatusError]. The caller closes the body.
func (c *Client) Get(ctx context.Context, u *url.URL, off, n int64) (*http.Response, error) {
	header := make(http.Header)
	if n > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", off, off+n-1))
	}
	reply, _, err := c.follow(ctx, http.MethodGet, u, header, func(*url.URL) bool { return true })
	return reply, err
}

// Head follows the redirects that stay at u's origin. It returns the last reply, whose
// body is closed, and the URL that has the bytes.
func (c *Client) Head(ctx context.Context, u *url.URL) (Reply, error) {
	reply, target, err := c.follow(ctx, http.MethodHead, u, make(http.Header), func(next *url.URL) bool { return SameOrigin(u, next) })
	if err != nil {
		return Reply{}, err
	}
	return Reply{URL: target, Header: reply.Header}, reply.Body.Close()
}

// Reply is an answer that has been read to its end.
type Reply struct {
	// URL is where the redirects led.
	URL    *url.URL
	Header http.Header
	Body   []byte
}

// Fetch returns a whole body of at most limit bytes, which may have come gzipped.
func (c *Client) Fetch(ctx context.Context, u *url.URL, limit int64) (Reply, error) {
	reply, err := c.Get(ctx, u, 0, 0)
	if err != nil {
		return Reply{}, err
	}
	defer reply.Body.Close()
	var body io.Reader = progressReader{ctx, reply.Body}
	if encoding := encodingOf(reply); encoding == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return Reply{}, broken(ctx, err)
		}
	} else if encoding != "" {
		return Reply{}, errEncoded(encoding)
	}
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	if err != nil {
		return Reply{}, broken(ctx, err)
	} else if int64(len(data)) > limit {
		return Reply{}, fmt.Errorf("the server sent more than the %d bytes that were expected", limit)
	}
	return Reply{reply.Request.URL, reply.Header, data}, nil
}

// follow returns a redirect as it is if allowed refuses its target.
func (c *Client) follow(ctx context.Context, method string, u *url.URL, header http.Header, allowed func(*url.URL) bool) (*http.Response, *url.URL, error) {
	for range maxRedirects + 1 {
		reply, err := c.send(ctx, method, u, header.Clone())
		if err != nil {
			return nil, nil, err
		}
		if reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusPartialContent {
			return reply, u, nil
		}
		discard(reply)
		if !isRedirect(reply) {
			return nil, nil, c.refusal(reply)
		}
		if u, err = redirectOf(reply); err != nil || !allowed(u) {
			return reply, u, err
		}
		retry.Progress(ctx)
	}
	return nil, nil, fmt.Errorf("the server redirects more than %d times", maxRedirects)
}

func (c *Client) send(ctx context.Context, method string, u *url.URL, header http.Header) (*http.Response, error) {
	if err := c.pauses.check(u.Host); err != nil {
		return nil, err
	}
	header.Set("User-Agent", "ndfs")
	header.Set("Accept-Encoding", "identity") // a range of encoded bytes is no slice of the file
	if c.site != nil {
		if token, err := c.site.Token(u); err != nil {
			return nil, err
		} else if token != "" {
			header.Set("Authorization", "Bearer "+token)
		}
	}
	reply, err := c.transport.RoundTrip((&http.Request{Method: method, URL: u, Header: header}).WithContext(ctx))
	if err != nil {
		return nil, unreachable(ctx, u, err)
	}
	return reply, nil
}

func (c *Client) refusal(reply *http.Response) error {
	refusal := newStatusError(reply, c.home)
	if c.site != nil {
		c.site.Explain(reply, refusal)
	}
	c.pauses.note(reply, refusal)
	return refusal
}

func isRedirect(reply *http.Response) bool {
	switch reply.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return false
}

func redirectOf(reply *http.Response) (*url.URL, error) {
	next, err := reply.Location()
	switch {
	case err != nil || next.Host == "" || next.Scheme != "http" && next.Scheme != "https":
		return nil, errors.New("the server redirects to something that is not a URL of HTTP")
	case next.Scheme == "http" && reply.Request.URL.Scheme == "https":
		return nil, fmt.Errorf("the server redirects to http://%s, which has no TLS", next.Host)
	}
	return next, nil
}

// SameOrigin reports whether two URLs have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Port() != "" {
			return u.Port()
		}
		return map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func discard(reply *http.Response) {
	if reply.ContentLength <= drainBytes {
		_, _ = io.CopyN(io.Discard, reply.Body, drainBytes+1) // a failure costs only the connection
	}
	reply.Body.Close()
}

// progressReader keeps a long read within one call from being taken for a stall.
type progressReader struct {
	ctx  context.Context
	from io.Reader
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if n > 0 {
		retry.Progress(r.ctx)
	}
	return n, err
}
