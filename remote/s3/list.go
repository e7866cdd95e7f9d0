package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"ndfs/remote"
)

const pageSize = 1000

// page is one response to a listing. The Path of each entry is "/" and its unchanged
// key, so the Path of a prefix ends in a slash.
type page struct {
	entries []remote.Info
	next    *string // nil on the last page
}

func (s *store) listPage(ctx context.Context, prefix string, limit int32, token *string) (page, error) {
	return s.listPageBy(ctx, prefix, aws.String("/"), limit, token)
}

// eachPage lists all keys that start with prefix. delimiter may be nil.
func (s *store) eachPage(ctx context.Context, prefix string, delimiter *string, limit int32, visit func([]remote.Info) error) error {
	for token := (*string)(nil); ; {
		p, err := s.listPageBy(ctx, prefix, delimiter, limit, token)
		if err == nil {
			err = visit(p.entries)
		}
		if token = p.next; err != nil || token == nil {
			return err
		}
	}
}

func (s *store) listPageBy(ctx context.Context, prefix string, delimiter *string, limit int32, token *string) (page, error) {
	var out *s3.ListObjectsV2Output
	err := s.step(ctx, func(ctx context.Context, client *s3.Client) (err error) {
		out, err = client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
			Bucket: &s.bucket, Prefix: &prefix, Delimiter: delimiter, MaxKeys: &limit,
			ContinuationToken: token, EncodingType: types.EncodingTypeUrl,
		})
		return err
	})
	if err != nil {
		return page{}, err
	}
	return decodePage(out, token)
}

func decodePage(out *s3.ListObjectsV2Output, token *string) (p page, err error) {
	if out.IsTruncated == nil && out.Name == nil {
		return p, errors.New("the endpoint's reply is not an S3 listing")
	}
	if aws.ToBool(out.IsTruncated) {
		p.next = out.NextContinuationToken
		if next := aws.ToString(p.next); next == "" || next == aws.ToString(token) {
			return p, errors.New("the store cut a listing short, and gave no way to continue it")
		}
	}
	for _, o := range out.Contents {
		p.entries = append(p.entries, fileInfo("/"+aws.ToString(o.Key), o.Size, o.LastModified, o.ETag))
	}
	for _, prefix := range out.CommonPrefixes {
		p.entries = append(p.entries, remote.Info{Path: "/" + aws.ToString(prefix.Prefix), Kind: remote.Dir})
	}
	if out.EncodingType != types.EncodingTypeUrl {
		return p, nil
	}
	for i := range p.entries {
		if p.entries[i].Path, err = url.QueryUnescape(p.entries[i].Path); err != nil {
			return p, fmt.Errorf("a key in the listing: %w", err)
		}
	}
	return p, nil
}

// fileInfo truncates the time to seconds. HEAD gives no finer time, and Stat must
// agree with List.
func fileInfo(path string, size *int64, modified *time.Time, etag *string) remote.Info {
	return remote.Info{Path: path, Size: aws.ToInt64(size), ModTime: aws.ToTime(modified).Truncate(time.Second), Version: versionOf(etag)}
}

func (s *store) List(ctx context.Context, dir string) ([]remote.Info, error) {
	found, err := s.list(ctx, dir, "", math.MaxInt)
	if err == nil && found.keys == 0 && dir != "/" {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, s.pathError("list", dir, err)
	}
	return found.entries, nil
}

// prefixPages is where ListPrefix gives up.
const prefixPages = 2

// ListPrefix lists the entries of dir whose names start with prefix, and reports
// whether it found them all.
func (s *store) ListPrefix(ctx context.Context, dir, prefix string) ([]remote.Info, bool, error) {
	if len(keyOf(dir))+len(prefix) >= maxKeyBytes {
		return nil, true, nil
	}
	found, err := s.list(ctx, dir, prefix, prefixPages)
	if listingRefused(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, s.pathError("list", dir, err)
	}
	return found.entries, found.complete, nil
}

type listed struct {
	entries []remote.Info
	// keys also counts those that are no entry, such as the marker of an empty folder.
	keys     int
	complete bool
}

func (s *store) list(ctx context.Context, dir, prefix string, maxPages int) (found listed, err error) {
	parent := strings.TrimSuffix(dir, "/") + "/"
	var token *string
	for pages := 0; pages < maxPages && !found.complete; pages++ {
		p, err := s.listPage(ctx, keyOf(parent)+prefix, pageSize, token)
		if err != nil {
			return listed{}, err
		}
		for _, entry := range p.entries {
			if entry, ok := childOf(parent, entry); ok {
				found.entries = append(found.entries, entry)
			}
		}
		token, found.keys, found.complete = p.next, found.keys+len(p.entries), p.next == nil
	}
	// If a prefix and an object have the same name, the prefix sorts first and is
	// kept.
	slices.SortFunc(found.entries, func(a, b remote.Info) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(b.Kind, a.Kind))
	})
	found.entries = slices.CompactFunc(found.entries, func(a, b remote.Info) bool { return a.Path == b.Path })
	return found, nil
}

// childOf gives a page's entry a clean path. It reports false if the entry's name
// cannot be part of a path.
func childOf(parent string, entry remote.Info) (remote.Info, bool) {
	name, inside := strings.CutPrefix(entry.Path, parent)
	if folder, ok := strings.CutSuffix(name, "/"); ok {
		name, entry = folder, remote.Info{Path: parent + folder, Kind: remote.Dir}
	}
	return entry, inside && name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

func (s *store) pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: s.URL(path), Err: err}
}
