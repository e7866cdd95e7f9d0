package s3

import (
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"ndfs/remote"
)

// replyError is an error response from the server.
type replyError struct {
	status        int
	code, message string
	region        string // where the server says that the bucket is
}

// replyOf returns the server's error response from within err, or nil if there is
// none. err may come from the SDK or from this package.
func replyOf(err error) *replyError {
	if reply, ok := errors.AsType[*replyError](err); ok {
		return reply
	}
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || response.Response == nil || response.Response.Response == nil {
		return nil
	}
	reply := &replyError{status: response.HTTPStatusCode(), region: response.Response.Header.Get(regionHeader)}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		reply.code, reply.message = api.ErrorCode(), api.ErrorMessage()
	} else if reply.status < http.StatusMultipleChoices {
		return nil // no response, or an incomplete one
	}
	return reply
}

// maxRefusalBytes bounds what is read of an error response.
const maxRefusalBytes = 8 << 10

// readRefusal is for an error response that has not passed through the SDK.
func readRefusal(response *http.Response) *replyError {
	var details struct{ Code, Message string }
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes))
	_ = xml.Unmarshal(text, &details) // a proxy's page has only its status to tell
	return &replyError{response.StatusCode, details.Code, details.Message, response.Header.Get(regionHeader)}
}

func (e *replyError) Error() string {
	text := fmt.Sprintf("HTTP %d", e.status)
	if e.code != "" {
		text = fmt.Sprintf("%s (%s)", e.code, text)
	}
	if e.message != "" && e.message != http.StatusText(e.status) {
		text += ": " + strings.TrimSuffix(e.message, ".")
	}
	if e.suggestsOtherRegion() {
		text += "; name the bucket's region with --region"
	}
	if kind := e.Unwrap(); kind != nil {
		return kind.Error() + ": " + text
	}
	return text
}

func (e *replyError) Unwrap() error {
	switch e.code {
	// InternalError may come inside a 200, at the end of an upload.
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch",
		"SlowDown", "InternalError", "ConditionalRequestConflict", "OperationAborted":
		return remote.ErrUnavailable
	case "InvalidObjectState", "ObjectNotInActiveTierError":
		return remote.ErrArchived
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidTokenId":
		return fs.ErrPermission
	}
	switch e.status {
	case http.StatusNotFound:
		return fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return fs.ErrPermission
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return remote.ErrUnavailable
	case http.StatusNotImplemented, http.StatusInsufficientStorage:
		return nil
	}
	if e.status >= http.StatusInternalServerError {
		return remote.ErrUnavailable
	}
	return nil
}

// hasStatus reports whether err is an error response with that HTTP status.
func hasStatus(err error, status int) bool {
	reply := replyOf(err)
	return reply != nil && reply.status == status
}

func hasCode(err error, code string) bool {
	reply := replyOf(err)
	return reply != nil && reply.code == code
}

// notImplemented reports whether the store lacks a request or one of its headers.
func notImplemented(err error) bool {
	return hasStatus(err, http.StatusNotImplemented) || hasCode(err, "NotImplemented")
}

// classify converts an error of the SDK to one that follows the remote.Store
// contract. The message is short and contains no credentials.
func classify(err error, creds *credentialSource) error {
	if missing, ok := errors.AsType[credentialsError](err); ok {
		return missing.error
	}
	if reply := replyOf(err); reply != nil {
		reply.message = creds.redact(reply.message)
		return reply
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if untrusted || errors.Is(err, http.ErrSchemeMismatch) {
			return failed.Err
		}
		return unavailable(failed.Err)
	}
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return unavailable(err)
	}
	return err
}

// unavailable returns remote.ErrUnavailable with the text of cause. It does not
// wrap cause, because a socket's EACCES or EEXIST would then look like an error
// about the file.
func unavailable(cause error) error {
	return fmt.Errorf("%w: %s", remote.ErrUnavailable, cause.Error())
}
