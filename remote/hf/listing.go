package hf

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"ndfs/remote/internal/web"
)

const (
	// maxPages ends a listing that goes round in circles. The Hub's pages hold 1,000 names.
	maxPages = 2000
	// maxPathBytes is the longest path that Linux allows.
	maxPathBytes = 4095
)

// listing is a directory whose pages are being fetched.
//
// Nearly every model's whole tree fits in one page, so the root is first asked for with all
// that is beneath it. If that takes more pages, each directory is listed when it is needed.
type listing struct {
	store *store
	dir   string

	// turn guards the rest.
	turn      web.Gate
	recursive bool
	// next is nil before the first page.
	next    *url.URL
	pages   int
	entries []entry
}

// advance fetches one page, unless the listing is complete.
func (l *listing) advance(ctx context.Context) (err error) {
	s, page := l.store, l.next
	if _, done := s.known(l.dir); done {
		return nil
	} else if l.pages == maxPages {
		return fmt.Errorf("the listing has more than %d pages", maxPages)
	}
	if page == nil {
		if page, err = s.hub.url(s.repo.apiPath("tree", s.Commit(), l.dir) + fmt.Sprintf("?recursive=%t", l.recursive)); err != nil {
			return err
		}
	}
	reply, err := s.hub.client.Fetch(ctx, page, maxReplyBytes)
	if err != nil {
		return err
	}
	entries, ok := parsePage(reply.Body, s.Commit())
	next, err := nextPage(reply)
	switch {
	case !ok || err != nil:
		return s.errNoHub("a list of files")
	case next == nil:
		dirs := byDirectory(l.dir, append(l.entries, entries...), l.recursive)
		s.save(s.key("tree", s.Commit(), l.dir), dirs)
		s.keepDirs(dirs)
		l.entries = nil
	case l.recursive:
		l.recursive = false
	default:
		l.entries, l.next, l.pages = append(l.entries, entries...), next, l.pages+1
	}
	return nil
}

// parsePage reports false for a reply that is not a page of a tree.
func parsePage(body []byte, commit string) ([]entry, bool) {
	var page []struct {
		Type, Path, OID string
		Size            *int64
		LFS             *struct{ OID string }
	}
	if json.Unmarshal(body, &page) != nil || page == nil {
		return nil, false
	}
	entries := make([]entry, len(page))
	for i, item := range page {
		e := entry{Path: "/" + item.Path, IsDir: item.Type == "directory", InLFS: item.LFS != nil}
		if !fs.ValidPath(item.Path) || item.Path == "." || strings.ContainsRune(item.Path, 0) || len(item.Path) > maxPathBytes {
			return nil, false
		}
		if !e.IsDir {
			if item.Size == nil || *item.Size < 0 {
				return nil, false
			}
			// A digest may be absent, or masked for a user without access.
			e.Size, e.Version = *item.Size, commit
			if e.InLFS && isDigest(item.LFS.OID) {
				e.Version = item.LFS.OID
			} else if isDigest(item.OID) {
				e.Version = item.OID
			}
		}
		entries[i] = e
	}
	return entries, true
}

var nextLink = regexp.MustCompile(`(?i)<([^>]*)>[^<]*;\s*rel="?next\b`)

// nextPage returns nil after the last page. A mirror may pass on a link to the Hub itself,
// and then only the link's query is used.
func nextPage(reply web.Reply) (*url.URL, error) {
	match := nextLink.FindStringSubmatch(strings.Join(reply.Header.Values("Link"), ","))
	if match == nil {
		return nil, nil
	}
	next, err := reply.URL.Parse(match[1])
	if err != nil || web.SameOrigin(next, reply.URL) {
		return next, err
	}
	own := *reply.URL
	own.RawQuery = next.RawQuery
	return &own, nil
}

// byDirectory sorts entries into the listing of top, and if deep is set into those beneath it.
// It adds the directories that only a path implies. A directory that shows nothing within it
// gets no listing, since git has no empty ones.
func byDirectory(top string, entries []entry, deep bool) map[string][]entry {
	dirs, seen := map[string][]entry{top: {}}, make(map[string]bool)
	for _, e := range entries {
		for ; e.Path != "/" && !seen[e.Path]; e = (entry{Path: path.Dir(e.Path), IsDir: true}) {
			if seen[e.Path] = true; deep || path.Dir(e.Path) == top {
				dirs[path.Dir(e.Path)] = append(dirs[path.Dir(e.Path)], e)
			}
		}
	}
	for _, listed := range dirs {
		slices.SortFunc(listed, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	}
	return dirs
}
