package s3

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/remote"
)

const (
	// statPageSize leaves room for the keys between "a" and "a/", such as "a.json".
	statPageSize = 32
	maxKeyBytes  = 1024
)

func (s *store) Stat(ctx context.Context, path string) (remote.Info, error) {
	info, err := s.stat(ctx, path)
	if err != nil {
		return remote.Info{}, s.pathError("stat", path, err)
	}
	return info, nil
}

// stat lists the keys that begin with the path's key. That single request usually
// shows both the object and any prefix that would hide it.
func (s *store) stat(ctx context.Context, path string) (remote.Info, error) {
	dir := remote.Info{Path: path, Kind: remote.Dir}
	if path == "/" {
		_, err := s.listPage(ctx, "", 1, nil)
		return dir, err
	}
	if len(keyOf(path)) > maxKeyBytes {
		return dir, fs.ErrNotExist
	}
	p, err := s.listPage(ctx, keyOf(path), statPageSize, nil)
	if listingRefused(err) {
		return s.statByListAndHead(ctx, path)
	}
	if err != nil {
		return dir, err
	}
	if slices.ContainsFunc(p.entries, func(e remote.Info) bool { return strings.HasPrefix(e.Path, path+"/") }) {
		return dir, nil
	}
	if p.next != nil && !slices.ContainsFunc(p.entries, func(e remote.Info) bool { return e.Path > path+"/" }) {
		return s.statByListAndHead(ctx, path)
	}
	if i := slices.IndexFunc(p.entries, func(e remote.Info) bool { return e.Path == path }); i >= 0 {
		return p.entries[i], nil
	}
	return dir, fs.ErrNotExist
}

// listingRefused reports whether a listing was refused although other requests may
// work. A policy may allow only reads, or only some folders. A directory bucket
// lists only prefixes that end in a slash.
func listingRefused(err error) bool {
	reply := replyOf(err)
	return reply != nil && (reply.code == "AccessDenied" || reply.code == "InvalidRequest")
}

func (s *store) statByListAndHead(ctx context.Context, path string) (remote.Info, error) {
	isDir, listErr := s.hasKeys(ctx, keyOf(path)+"/")
	if isDir || (listErr != nil && !listingRefused(listErr)) {
		return remote.Info{Path: path, Kind: remote.Dir}, listErr
	}
	out, err := s.head(ctx, path)
	if hasStatus(err, http.StatusForbidden) && errors.Is(listErr, fs.ErrPermission) {
		err = listErr // it gives a reason, and a response to HEAD does not
	}
	if err != nil {
		return remote.Info{}, err
	}
	return fileInfo(path, out.ContentLength, out.LastModified, out.ETag), nil
}

func (s *store) hasKeys(ctx context.Context, prefix string) (bool, error) {
	for token := (*string)(nil); ; {
		p, err := s.listPage(ctx, prefix, 1, token)
		if token = p.next; err != nil || token == nil || len(p.entries) > 0 {
			return err == nil && len(p.entries) > 0, err
		}
	}
}

func (s *store) head(ctx context.Context, path string) (out *s3.HeadObjectOutput, err error) {
	err = s.step(ctx, func(ctx context.Context, client *s3.Client) (err error) {
		out, err = client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: aws.String(keyOf(path))})
		return err
	})
	return out, err
}
