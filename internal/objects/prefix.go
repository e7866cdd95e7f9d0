package objects

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"ndfs/remote"
)

// prefixLister is a store that can list a part of a directory. It lists the entries
// whose names start with prefix, and reports whether that was all of them: it
// gives up after a few requests.
type prefixLister interface {
	ListPrefix(ctx context.Context, dir, prefix string) (entries []remote.Info, complete bool, err error)
}

// partialListing is the answer of a prefixLister.
type partialListing struct {
	entries  []remote.Info
	complete bool
}

// ListsPrefixes reports whether ListPrefix can list less than a whole directory.
func (s *Store) ListsPrefixes() bool { return s.prefixes != nil }

// ListPrefix is List for the entries whose names start with prefix, and may return
// others too. It reports false if there are too many, or the store refuses to tell.
func (s *Store) ListPrefix(ctx context.Context, dir, prefix string) (entries []remote.Info, complete bool, err error) {
	if !s.ListsPrefixes() || s.listings.fresh(s.listings.known(dir)) {
		entries, err = s.List(ctx, dir)
		if errors.Is(err, fs.ErrPermission) {
			return nil, false, nil
		}
		return entries, err == nil, err
	}
	key := dir + "\x00" + prefix
	listed, err := s.prefixes.get(ctx, key, s.prefixes.known(key))
	return listed.entries, listed.complete, err
}

func (s *Store) askPrefix(ctx context.Context, key string) (listed partialListing, err error) {
	dir, prefix, _ := strings.Cut(key, "\x00")
	listed.entries, listed.complete, err = s.store.(prefixLister).ListPrefix(ctx, dir, prefix)
	if errors.Is(err, fs.ErrPermission) {
		return partialListing{}, nil // an answer, so that it is remembered
	}
	return listed, err
}

// fewFiles are quicker to ask for one by one than to list.
const fewFiles = 3

// ListTogether returns one listing that has all of the named files that exist, if
// that saves requests. It reports false if the caller must use Stat for each.
func (s *Store) ListTogether(ctx context.Context, names []string) ([]remote.Info, bool, error) {
	if s.Local() || len(names) <= fewFiles {
		return nil, false, nil
	}
	dir, prefix := path.Split(names[0])
	for _, name := range names[1:] {
		otherDir, other := path.Split(name)
		if otherDir != dir {
			return nil, false, nil
		}
		for !strings.HasPrefix(other, prefix) {
			_, size := utf8.DecodeLastRuneInString(prefix)
			prefix = prefix[:len(prefix)-size]
		}
	}
	return s.ListPrefix(ctx, path.Clean(dir), prefix)
}
