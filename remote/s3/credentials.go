package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"ndfs/remote"
)

// credentialSource wraps the SDK's credential chain. The chain refreshes a role's
// credentials by itself, but reads the profile files only once. This type detects
// when they have changed, so that the session can be renewed.
type credentialSource struct {
	source aws.CredentialsProvider
	stamp  string // profileStamp from just before the files were read
	last   atomic.Pointer[aws.Credentials]
}

// credentialsError is a failure to obtain credentials, already classified.
type credentialsError struct{ error }

func (c *credentialSource) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.source.Retrieve(ctx)
	if err != nil {
		return found, credentialsError{c.explain(err)}
	}
	c.last.Store(&found)
	return found, nil
}

func (c *credentialSource) explain(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK's message quotes what the program printed.
		return fmt.Errorf("%w: the profile's credential_process failed, or printed no valid credentials", fs.ErrPermission)
	}
	// The chain's last source is EC2 instance metadata. On most hosts its failure
	// only means that no credentials are configured.
	if c.last.Load() == nil && aws.IsCredentialsProvider(c.source, (*ec2rolecreds.Provider)(nil)) {
		return fmt.Errorf("%w: no AWS credentials found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use --profile or --no-sign-request", fs.ErrPermission)
	}
	kind := fs.ErrPermission
	_, unreachable := errors.AsType[net.Error](err)
	if reply := replyOf(err); unreachable || (reply != nil && errors.Is(reply, remote.ErrUnavailable)) {
		kind = remote.ErrUnavailable
	}
	return fmt.Errorf("%w: getting AWS credentials: %s", kind, c.redact(err.Error()))
}

// mayBeStale reports whether loading the credentials again could fix a failure.
func (c *credentialSource) mayBeStale(reply *replyError, err error) bool {
	if c == nil {
		return false
	}
	_, missing := errors.AsType[credentialsError](err)
	// A response to HEAD has no error code, so an expired token gives only a 400.
	refused := reply != nil && (reply.status == http.StatusBadRequest || errors.Is(reply, fs.ErrPermission))
	if !missing && !refused {
		return false
	}
	last := c.last.Load()
	return profileStamp() != c.stamp || (!missing && reply.code == "ExpiredToken" && last != nil && last.CanExpire)
}

// redact removes the credentials from a server's message.
func (c *credentialSource) redact(message string) string {
	if c == nil || c.last.Load() == nil {
		return message
	}
	last := c.last.Load()
	for _, secret := range []string{last.SessionToken, last.SecretAccessKey, last.AccessKeyID} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	return message
}

// profileStamp returns a text that changes when either profile file is rewritten.
func profileStamp() string {
	var stamp string
	for _, name := range []string{
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename()),
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename()),
	} {
		if info, err := os.Stat(name); err == nil {
			stamp += fmt.Sprintln(name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}
