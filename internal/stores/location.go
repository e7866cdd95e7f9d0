package stores

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"ndfs/internal/errkind"
	"ndfs/internal/linkpath"
	"ndfs/internal/text"
	"ndfs/remote"
)

const localScheme = "file"

// Location is a path in a store.
type Location struct {
	Scheme string
	// Host is the bucket, the namenode or nameservice, the web server, or the repository
	// with its revision.
	Host string
	// Path is absolute and clean.
	Path string
	// Query is that of a web URL. It may be a credential, so String leaves it out.
	Query string
}

// Parse reads a path or a URL. A malformed one gives fs.ErrInvalid.
func Parse(source string) (Location, error) {
	scheme, rest, isURL := cutScheme(source)
	if !isURL {
		return parsePath(source)
	}
	kind := Location{Scheme: scheme}.Kind()
	if kind.parse == nil {
		known := append([]string{"a path"}, Each(func(k Kind) string { return k.Scheme + "://" })...)
		return Location{}, errkind.Invalidf("%s:// is not a known kind of location: use %s", scheme, text.Alternatives(known))
	}
	host, name, _ := strings.Cut(rest, "/")
	return kind.parse(scheme, host, name)
}

func cutScheme(source string) (scheme, rest string, isURL bool) {
	scheme, rest, isURL = strings.Cut(source, "://")
	return strings.ToLower(scheme), rest, isURL && !strings.Contains(scheme, "/")
}

// Join appends a name to a source, in the way that the source is written.
func Join(source, name string) string {
	if scheme, _, isURL := cutScheme(source); isURL && scheme == localScheme {
		name = strings.ReplaceAll(name, "%", "%25")
	}
	source, query, hasQueries := cutQuery(source)
	if hasQueries {
		name = encodeDelimiters.Replace(name)
	}
	return strings.TrimSuffix(source, "/") + "/" + name + query
}

// errSecret does not quote the source, since that may hold a secret.
func errSecret(scheme string) error {
	return errkind.Invalidf("a %s:// location cannot hold a user, a password or a key", scheme)
}

// parseFileURL decodes escapes such as %20, as other programs do for file://.
func parseFileURL(scheme, host, name string) (Location, error) {
	switch {
	case strings.Contains(host, "@"):
		return Location{}, errSecret(scheme)
	case host != "" && host != "localhost":
		return Location{}, errkind.Invalidf("%s://%s names the host %q: write file:///absolute/path", scheme, path.Join(host, name), host)
	}
	if decoded, err := url.PathUnescape(name); err == nil {
		name = decoded
	}
	return parsePath("/" + name)
}

func parsePath(name string) (Location, error) {
	if name == "" {
		return Location{}, errkind.Invalidf("a path cannot be empty")
	}
	name, err := linkpath.Absolute(name)
	if err != nil {
		return Location{}, errkind.Invalidf("%w", err)
	}
	// After a link, ".." leads to the parent of the link's target. So links are
	// followed up to the last "..", and no further.
	if i := strings.LastIndex(name+"/", "/../"); i > 0 {
		name = linkpath.Follow(name[:i], func(string) bool { return false }) + name[i:]
	}
	return Location{Scheme: localScheme, Path: filepath.Clean(name)}, nil
}

// Kind returns the location's row of the table.
func (l Location) Kind() Kind {
	for _, kind := range kinds {
		if kind.Scheme == l.Scheme {
			return kind
		}
	}
	return Kind{}
}

// Local reports whether the location is on this machine.
func (l Location) Local() bool { return l.Scheme == localScheme }

func (l Location) String() string {
	if l.Local() {
		return l.Path
	}
	if l.Kind().hasQueries {
		l.Path = encodeDelimiters.Replace(l.Path)
	}
	return l.Scheme + "://" + l.Host + strings.TrimSuffix(l.Path, "/")
}

// WithQuery is String for Parse to read again, and not for people.
func (l Location) WithQuery() string {
	if l.Query == "" {
		return l.String()
	}
	return l.String() + "?" + l.Query
}

// CheckWritable fails with syscall.EROFS for a store that can only be read.
func (l Location) CheckWritable() error {
	if l.Kind().ReadOnly {
		return errkind.Mark(fmt.Errorf("cannot write %s: %s:// is read-only", l, l.Scheme), syscall.EROFS)
	}
	return nil
}

// Open returns the location's store, which makes one attempt at each call.
func (l Location) Open(ctx context.Context, opts Options) (remote.Store, error) {
	return l.Kind().open(ctx, l, opts)
}
