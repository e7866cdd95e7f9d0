package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"

	"ndfs/remote"
)

// StatusError is a reply that gives no bytes.
type StatusError struct {
	Status int
	// Kind is one of the errors that [remote.Store] names, or nil.
	Kind error
	// Reason may be empty.
	Reason string
	// host is set if a redirect led to another.
	host string
}

// newStatusError uses none of the server's own words, which may repeat the request.
func newStatusError(reply *http.Response, home string) *StatusError {
	e := &StatusError{Status: reply.StatusCode}
	if last := reply.Request.URL; last.Host != home {
		e.host = last.Host
	}
	switch e.Status {
	case http.StatusNotFound, http.StatusGone:
		e.Kind = fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		if e.Kind = fs.ErrPermission; reply.Request.URL.RawQuery != "" {
			e.Reason = "if the URL is signed, it may have expired"
		}
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		e.Kind = remote.ErrUnavailable
	case http.StatusNotImplemented:
	default:
		if e.Status >= http.StatusInternalServerError {
			e.Kind = remote.ErrUnavailable
		}
	}
	return e
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Status, http.StatusText(e.Status)))
	if e.host != "" {
		text += " from " + e.host
	}
	if e.Reason != "" {
		text = fmt.Sprintf("%s (%s)", withoutQueries(e.Reason), text)
	}
	if e.Kind != nil {
		text = e.Kind.Error() + ": " + text
	}
	return text
}

func (e *StatusError) Unwrap() error { return e.Kind }

// StatusOf returns the status of the reply that caused err, or 0.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return refusal.Status
	}
	return 0
}

var query = regexp.MustCompile(`\?[^\s"]+`)

// withoutQueries is for text that may quote a server's bytes.
func withoutQueries(text string) string { return query.ReplaceAllString(text, "") }

// unreachable returns the error for a request that got no reply.
func unreachable(ctx context.Context, u *url.URL, cause error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return fmt.Errorf("the certificate of %s is not trusted (SSL_CERT_FILE can name an authority): %w", u.Host, untrusted.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](cause); ok {
		return fmt.Errorf("%s does not speak TLS: its URLs may start with http://", u.Host)
	}
	return broken(ctx, cause)
}

// broken returns remote.ErrUnavailable with the text of cause. It does not wrap cause,
// because a socket's EACCES would then look like an error about the file.
func broken(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %s", remote.ErrUnavailable, withoutQueries(cause.Error()))
}

func errEncoded(encoding string) error {
	return fmt.Errorf("the server compresses the file (Content-Encoding: %.20s) although it was asked not to, so no part of it can be read alone: download it first", encoding)
}

// ErrReadOnly is what Create gives in a store of this kind.
var ErrReadOnly = fmt.Errorf("ndfs only reads from this kind of store: %w", syscall.EROFS)
