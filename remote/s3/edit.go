package s3

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/remote"
)

var _ remote.Editor = (*store)(nil)

func (s *store) Mkdir(_ context.Context, path string) error {
	return s.pathError("mkdir", path, errors.ErrUnsupported)
}

// SetAttrs does nothing, since an object has no mode, and its time cannot be set.
func (*store) SetAttrs(context.Context, string, remote.Attrs) error { return nil }

func (s *store) Discard(ctx context.Context, leftover remote.Leftover) error {
	// Without an id, some stores would take the request for the deletion of the object.
	if leftover.ID == "" {
		return s.pathError("clean up after", leftover.Path, fs.ErrInvalid)
	}
	return s.pathError("clean up after", leftover.Path, s.abortUpload(ctx, leftover.Path, leftover.ID))
}

func (s *store) Remove(ctx context.Context, path string) error {
	return s.pathError("remove", path, s.remove(ctx, path))
}

func (s *store) remove(ctx context.Context, path string) error {
	if path == "/" {
		return syscall.EBUSY
	}
	info, err := s.stat(ctx, path)
	if err != nil {
		return withErrno(err)
	}
	if info.Kind == remote.Dir {
		if err := s.checkEmpty(ctx, path); err != nil {
			return err
		}
		path += "/"
	}
	return s.deleteVersion(ctx, path, info.Version, true)
}

// withErrno gives the error of a stat that found nothing as a local disk would.
func withErrno(err error) error {
	if errors.Is(err, fs.ErrNotExist) && mayBeAbsent(err) {
		return syscall.ENOENT
	}
	return err
}

// checkEmpty fails if a folder has any key but its marker, whose name ends in a slash.
func (s *store) checkEmpty(ctx context.Context, dir string) error {
	return s.eachPage(ctx, keyOf(dir)+"/", aws.String("/"), 2, func(entries []remote.Info) error {
		for _, entry := range entries {
			if entry.Path != dir+"/" {
				return syscall.ENOTEMPTY
			}
		}
		return nil
	})
}

// deleteVersion deletes an object, unless someone has replaced it. An attempt asks
// first, unless the version was just seen, because stores ignore, refuse or misjudge
// If-Match on a deletion. An empty version stands for any.
func (s *store) deleteVersion(ctx context.Context, path, version string, justSeen bool) error {
	key := aws.String(keyOf(path))
	err := s.step(ctx, func(ctx context.Context, client *s3.Client) error {
		if version != "" && !justSeen {
			out, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: key})
			if err == nil && versionOf(out.ETag) != version {
				return nil
			}
			// A user may be allowed to delete but not to read.
			if err != nil && !hasStatus(err, http.StatusForbidden) {
				return err
			}
		}
		justSeen = false
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: key})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
