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

// keys is the SDK's credential chain, which refreshes roles by itself but reads
// the profile files only once.
type keys struct {
	source aws.CredentialsProvider
	stamp  string // of the files, from before they were read
	last   atomic.Pointer[aws.Credentials]
}

// keysError is a failure to obtain credentials, already classified.
type keysError struct{ error }

func (k *keys) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := k.source.Retrieve(ctx)
	if err != nil {
		return found, keysError{k.explain(err)}
	}
	k.last.Store(&found)
	return found, nil
}

func (k *keys) explain(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK's message quotes what the program printed.
		return fmt.Errorf("%w: the profile's credential_process failed, or printed no valid credentials", fs.ErrPermission)
	}
	// The chain ends at instance metadata, whose silence on most hosts only means that there are no credentials.
	if k.last.Load() == nil && aws.IsCredentialsProvider(k.source, (*ec2rolecreds.Provider)(nil)) {
		return fmt.Errorf("%w: no AWS credentials found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use --profile or --no-sign-request", fs.ErrPermission)
	}
	kind := fs.ErrPermission
	_, unreachable := errors.AsType[net.Error](err)
	if reply := replyOf(err); unreachable || (reply != nil && errors.Is(reply, remote.ErrUnavailable)) {
		kind = remote.ErrUnavailable
	}
	return fmt.Errorf("%w: getting AWS credentials: %s", kind, k.redact(err.Error()))
}

// outdated says whether reading the credentials afresh may cure a failure.
func (k *keys) outdated(reply *replyError, err error) bool {
	if k == nil {
		return false
	}
	_, missing := errors.AsType[keysError](err)
	// A reply to HEAD has no code, and an expired token there is a bare 400.
	refused := reply != nil && (reply.status == http.StatusBadRequest || errors.Is(reply, fs.ErrPermission))
	if !missing && !refused {
		return false
	}
	last := k.last.Load()
	return profileStamp() != k.stamp || (!missing && reply.code == "ExpiredToken" && last != nil && last.CanExpire)
}

// redact removes the credentials from a server's message.
func (k *keys) redact(message string) string {
	if k == nil || k.last.Load() == nil {
		return message
	}
	last := k.last.Load()
	for _, secret := range []string{last.SessionToken, last.SecretAccessKey, last.AccessKeyID} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	return message
}

// profileStamp changes when either profile file is rewritten.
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
