package hf

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"
)

const (
	defaultKind     = "models"
	defaultRevision = "main"
)

// repository is a repository at a revision.
type repository struct {
	// kind is plural, as in a URL. id is OWNER/NAME.
	kind, id, revision string
}

// pathlikeRevision matches the revisions whose slashes are written as they are.
const pathlikeRevision = `refs/pr/\d+|refs/convert/[\w.-]+`

var (
	kindPrefix = regexp.MustCompile(`^(models|datasets|spaces|kernels|buckets)/`)
	location   = regexp.MustCompile(`(?s)^(\w[\w.-]*/\w[\w.-]*)(?:@(` + pathlikeRevision + `|[^/]+))?(/.*)?$`)
	isPathlike = regexp.MustCompile(`^(` + pathlikeRevision + `)$`).MatchString

	// It does not quote the location, which may hold a token by mistake.
	errForm = errors.New("a location on the Hub has the form hf://[datasets/|spaces/]OWNER/NAME[@REVISION][/PATH], with no credentials")
)

// Split divides what follows "hf://" into a repository, for [New], and a path in its store.
// Each spelling of one revision of a repository gives the same text.
func Split(name string) (repo, path string, err error) {
	r, path, err := parse(name)
	return r.String(), path, err
}

func parse(name string) (r repository, file string, err error) {
	prefix := kindPrefix.FindString(name)
	if r.kind = strings.TrimSuffix(prefix, "/"); r.kind == "buckets" {
		return r, "", errors.New("buckets on the Hub are not supported, only repositories")
	} else if r.kind == "" {
		r.kind = defaultKind
	}
	match := location.FindStringSubmatch(name[len(prefix):])
	if match == nil {
		return r, "", errForm
	}
	r.id = match[1]
	if r.revision, err = url.PathUnescape(match[2]); err != nil || r.revision == "." || r.revision == ".." {
		return r, "", errForm
	} else if r.revision == "" {
		r.revision = defaultRevision
	}
	return r, path.Clean("/" + match[3]), nil
}

func (r repository) String() string {
	name := r.id
	if r.kind != defaultKind || kindPrefix.MatchString(r.id) {
		name = r.kind + "/" + name
	}
	switch {
	case r.revision == defaultRevision:
		return name
	case isPathlike(r.revision):
		return name + "@" + r.revision
	}
	return name + "@" + url.PathEscape(r.revision)
}

// apiPath and filePath return escaped paths beneath the endpoint.
func (r repository) apiPath(call, revision, dir string) string {
	return "/api/" + r.kind + "/" + r.id + "/" + call + "/" + url.PathEscape(revision) + escapePath(strings.TrimSuffix(dir, "/"))
}

func (r repository) filePath(commit, file string) string {
	name := "/" + r.id + "/resolve/" + commit + escapePath(file)
	if r.kind == defaultKind {
		return name
	}
	return "/" + r.kind + name
}

func escapePath(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }
