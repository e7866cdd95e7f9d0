package hf

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"ndfs/remote/internal/web"
)

// maxPages ends a listing that goes round in circles. The Hub's pages hold 1,000 names.
const maxPages = 2000

// listing is a directory whose pages are being fetched.
type listing struct {
	store *store
	dir   string

	// turn guards the rest.
	turn web.Gate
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
		if page, err = s.hub.url(s.repo.apiPath("tree", s.Commit(), l.dir)); err != nil {
			return err
		}
	}
	reply, err := s.hub.client.Fetch(ctx, page, maxReplyBytes)
	if err != nil {
		return err
	}
	entries, ok := parsePage(reply.Body, s.Commit())
	next, err := nextPage(reply)
	if !ok || err != nil {
		return s.errNoHub("a list of files")
	}
	if l.entries, l.next, l.pages = append(l.entries, entries...), next, l.pages+1; next == nil {
		s.saveDirs(s.Commit(), l.dir, map[string][]entry{l.dir: byDirectory(l.entries)[l.dir]})
		l.entries = nil
	}
	return nil
}

// parsePage reports false for a reply that is not a page of a tree.
func parsePage(body []byte, commit string) (entries []entry, ok bool) {
	var page []struct {
		Type, Path, OID string
		Size            *int64
		LFS             *struct{ OID string }
	}
	if json.Unmarshal(body, &page) != nil || page == nil {
		return nil, false
	}
	for _, item := range page {
		file := described{path: item.Path, isDir: item.Type == "directory", size: item.Size, gitID: item.OID}
		if item.LFS != nil {
			file.sha256 = &item.LFS.OID
		}
		e, ok := file.entry(commit)
		if !ok {
			return nil, false
		}
		entries = append(entries, e)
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
