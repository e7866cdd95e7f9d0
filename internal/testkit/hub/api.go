package hub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Each route gives the kind of repository, its name, the call, the revision and a path.
var routes = []*regexp.Regexp{
	regexp.MustCompile(`^/api/(?:models/|(datasets/|spaces/))([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(?:/(.+))?)?$`),
	regexp.MustCompile(`^/api/resolve-cache/(?:models/|(datasets/|spaces/))([^/]+/[^/]+)(/)([^/]+)/(.+)$`),
	regexp.MustCompile(`^/(datasets/|spaces/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)$`),
}

// maxSiblings cuts the list of files that comes with a commit.
const maxSiblings = 1000

// request is one that names a commit which exists.
type request struct {
	*http.Request
	Settings
	repo, path string
	commit     *commit
	// barred is set for a client who may see the tree, but no bytes.
	barred bool
}

func (s *Server) serveHub(w http.ResponseWriter, r *http.Request, settings Settings) {
	s.count(func(c *Counts) { c.Hub++ })
	time.Sleep(settings.Latency)
	var match []string
	for _, route := range routes {
		if match == nil {
			match = route.FindStringSubmatch(r.URL.EscapedPath())
		}
	}
	if match == nil {
		http.NotFound(w, r)
		return
	}
	repo, call := match[1]+match[2], match[3]
	revision, _ := url.PathUnescape(cmp.Or(match[4], "main")) // net/http has checked the escapes
	name, _ := url.PathUnescape(match[5])
	s.mu.Lock()
	exists, found := s.revisions[repo] != nil, s.revisions[repo][revision]
	if s.firstAsked.IsZero() {
		s.firstAsked = time.Now()
	}
	wait := settings.Rationed - time.Since(s.firstAsked)
	s.mu.Unlock()
	token := r.Header.Get("Authorization")
	q := request{r, settings, repo, name, found, settings.Gated && token == ""}
	switch {
	case wait > 0:
		s.count(func(c *Counts) { c.Rationed++ })
		w.Header().Set("RateLimit", fmt.Sprintf(`"api";r=0;t=%d`, wait/time.Second))
		w.Header().Set("RateLimit-Policy", `"fixed window";"api";q=500;w=300`)
		refuse(w, http.StatusTooManyRequests, "", "We had to rate limit you.")
	case token != "" && token != "Bearer "+Token:
		refuse(w, http.StatusUnauthorized, "", "Invalid credentials in Authorization header")
	case token == "" && (!exists || settings.Private):
		refuse(w, http.StatusUnauthorized, "", "Invalid username or password.")
	case !exists:
		refuse(w, http.StatusNotFound, "RepoNotFound", "Repository not found")
	case found == nil:
		refuse(w, http.StatusNotFound, "RevisionNotFound", "Invalid rev id: "+revision)
	case call == "revision" || call == "":
		q.serveRevision(w)
	case call == "tree":
		q.serveTree(w)
	default:
		s.serveFile(w, q, call == "resolve")
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	if w.Header().Set("X-Error-Message", message); code != "" {
		w.Header().Set("X-Error-Code", code)
	}
	reply(w, status, object{"error": message})
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

func (q request) serveRevision(w http.ResponseWriter) {
	var siblings []object
	for _, name := range slices.Sorted(maps.Keys(q.commit.files)) {
		b, sibling := q.commit.files[name], object{"rfilename": name}
		if strings.EqualFold(q.URL.Query().Get("blobs"), "true") && !q.Mirror {
			if sibling["size"], sibling["blobId"] = b.size, b.oid; b.sha256 != "" {
				sibling["lfs"] = object{"sha256": b.sha256, "size": b.size, "pointerSize": len(b.pointer())}
			}
		}
		siblings = append(siblings, sibling)
	}
	reply(w, http.StatusOK, object{
		"id": q.repo, "sha": q.commit.sha, "lastModified": q.commit.time.UTC().Format("2006-01-02T15:04:05.000Z"),
		"private": q.Private, "siblings": siblings[:min(len(siblings), maxSiblings)],
	})
}

func (q request) serveTree(w http.ResponseWriter) {
	query := q.URL.Query()
	entries := q.entries(strings.EqualFold(query.Get("recursive"), "true"))
	if len(entries) == 0 && q.path != "" {
		refuse(w, http.StatusNotFound, "EntryNotFound", q.path+" does not exist")
		return
	}
	start, _ := strconv.Atoi(query.Get("cursor")) // absent on the first page
	end := min(start+cmp.Or(q.PageSize, 1000), len(entries))
	if end < len(entries) {
		query.Set("cursor", strconv.Itoa(end))
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, q.Host, q.URL.EscapedPath(), query.Encode()))
	}
	reply(w, http.StatusOK, entries[start:end])
}

// entries lists the directories first, as the Hub does.
func (q request) entries(recursive bool) []object {
	top, dirs := cmp.Or(q.path, "."), make(map[string]bool)
	isListed := func(name string) bool {
		return path.Dir(name) == top || recursive && (top == "." || strings.HasPrefix(name, top+"/"))
	}
	entries, files := []object{}, []object{}
	for _, name := range slices.Sorted(maps.Keys(q.commit.files)) {
		for dir := path.Dir(name); dir != "." && !dirs[dir]; dir = path.Dir(dir) {
			if dirs[dir] = true; isListed(dir) {
				entries = append(entries, object{"type": "directory", "path": dir, "size": 0, "oid": gitID([]byte(dir))})
			}
		}
		b := q.commit.files[name]
		file := object{"type": "file", "path": name, "size": b.size, "oid": b.oid}
		if b.sha256 != "" {
			file["lfs"] = object{"oid": b.sha256, "size": b.size, "pointerSize": len(b.pointer())}
		}
		if isListed(name) {
			files = append(files, file)
		}
	}
	return append(entries, files...)
}
