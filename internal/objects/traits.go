package objects

import (
	"context"
	"fmt"
	"io"

	"ndfs/internal/cache"
	"ndfs/remote"
)

// This file has what a store may tell beyond remote.Store.

// wholeReader is a store in which a part of some files costs as much as all of them.
type wholeReader interface{ ReadsWhole(remote.Info) bool }

// cacheKeyer is a store whose versions are digests, so that several URLs can share a cache file.
type cacheKeyer interface{ CacheKey(remote.Info) string }

// committer is a store that shows one commit of a repository.
type committer interface{ Commit() string }

// maxRepeatedBytes is the largest file that is fetched whole again for each of its parts.
const maxRepeatedBytes = 10 << 20

// cacheObject describes a remote file to the cache.
func (s *Store) cacheObject(file remote.Info) cache.Object {
	object := cache.Object{Key: s.cacheKey(file), Size: file.Size, Fetch: s.fetcher(file), RequestBytes: s.requestBytes}
	store, ok := s.bare.(wholeReader)
	if object.Whole = ok && store.ReadsWhole(file); !object.Whole || file.Size <= maxRepeatedBytes {
		return object
	}
	// The cache asks for a part of a whole object only if it cannot keep it.
	fetch := object.Fetch
	object.Fetch = func(ctx context.Context, w io.Writer, off, n int64) error {
		if n < file.Size {
			return fmt.Errorf("%s: the server ignores Range, so the cache must keep all %d bytes, and it cannot: raise --cache-size, or choose another --cache-dir",
				s.URL(file.Path), file.Size)
		}
		return fetch(ctx, w, off, n)
	}
	return object
}

// cacheKey includes the time, since two endpoints can have the same URLs and
// not every store makes its ETags from content.
func (s *Store) cacheKey(file remote.Info) string {
	if store, ok := s.bare.(cacheKeyer); ok {
		return store.CacheKey(file)
	}
	return fmt.Sprintf("%s\x00%s\x00%d", s.URL(file.Path), file.Version, file.ModTime.Unix())
}

func (s *Store) commit() string {
	if store, ok := s.bare.(committer); ok {
		return store.Commit()
	}
	return ""
}
