package stores

import (
	"net/url"
	"path"
	"strings"

	"ndfs/internal/errkind"
	"ndfs/remote/hf"
)

// A web location's path keeps its escapes as they are written, as a tensor's file name
// does. Only "?" and "#" are decoded, since a URL has no other way to hold them.
var (
	decodeDelimiters = strings.NewReplacer("%3F", "?", "%3f", "?", "%23", "#")
	encodeDelimiters = strings.NewReplacer("?", "%3F", "#", "%23")
)

// parseWebURL quotes no part of the URL in an error.
func parseWebURL(scheme, host, name string) (Location, error) {
	rest, _, _ := strings.Cut(host+"/"+name, "#")
	rest, query, _ := strings.Cut(rest, "?")
	host, name, _ = strings.Cut(rest, "/")
	if strings.Contains(host, "@") {
		return Location{}, errSecret(scheme)
	}
	name = path.Clean("/" + decodeDelimiters.Replace(name))
	if u, err := url.Parse("//" + host); err != nil || u.Hostname() == "" || name == "/" {
		return Location{}, errkind.Invalidf("a file on a web server has the form %s://host[:port]/path[?query], with no user or password", scheme)
	}
	return Location{Scheme: scheme, Host: strings.ToLower(host), Path: name, Query: query}, nil
}

// cutQuery divides a source before its query and fragment, if its kind has those.
func cutQuery(source string) (before, query string, hasQueries bool) {
	if scheme, _, isURL := cutScheme(source); !isURL || !(Location{Scheme: scheme}).Kind().hasQueries {
		return source, "", false
	}
	if i := strings.IndexAny(source, "?#"); i >= 0 {
		return source[:i], source[i:], true
	}
	return source, "", true
}

// WithoutQuery returns a source as it may be shown. The query of a web URL may be a credential.
// So may that of one which has lost a slash, as Python's pathlib makes it.
func WithoutQuery(source string) string {
	_, query, _ := cutQuery(strings.Replace(source, ":/", "://", 1))
	return strings.TrimSuffix(source, query)
}

func parseHubURL(scheme, host, name string) (Location, error) {
	repo, file, err := hf.Split(host + "/" + name)
	if err != nil {
		return Location{}, errkind.Invalidf("%w", err)
	}
	return Location{Scheme: scheme, Host: repo, Path: file}, nil
}
