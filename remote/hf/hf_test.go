package hf_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hub"
	"ndfs/internal/testkit/server"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
	"ndfs/remote/hf"
	"ndfs/remote/retry"
)

const repo = "owner/name"

var (
	weights = storetest.Noise(1, 100_000)
	config  = []byte(`{"layers": 2}`)
	files   = hub.Files{"config.json": {Data: config}, "sub/weights": {Data: weights, LFS: true}}
)

func TestMain(m *testing.M) {
	hub.Isolate()
	os.Exit(m.Run())
}

func start(t *testing.T, settings hub.Settings) *hub.Server {
	s := hub.Start(t)
	s.Set(settings)
	s.Commit(repo, "main", files)
	server.Setenv(t, s.Env())
	return s
}

func open(t testing.TB, name string, notes hf.Notes) remote.Store {
	store, err := hf.New(name, notes)
	testkit.Must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func readAll(ctx context.Context, store remote.Store, path string) error {
	file, err := store.Stat(ctx, path)
	if err == nil {
		_, err = storetest.Read(ctx, store, file, 0, file.Size)
	}
	return err
}

// fails checks an error's kind, which may be nil, and its words.
func fails(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", phrases)
	}
	for _, other := range []error{fs.ErrNotExist, fs.ErrPermission, remote.ErrUnavailable, remote.ErrChanged} {
		if errors.Is(err, other) != errors.Is(kind, other) {
			t.Errorf("%v: want the kind %v", err, kind)
		}
	}
	if testkit.Contains(t, err.Error(), phrases...); strings.Contains(err.Error(), "secret") {
		t.Errorf("a secret is in: %v", err)
	}
}

// moving opens the branch anew after each commit, and reads a file through the store that found it.
type moving struct {
	remote.Store
	finders map[string]remote.Store
}

func (m *moving) Stat(ctx context.Context, path string) (remote.Info, error) {
	info, err := m.Store.Stat(ctx, path)
	m.finders[path+info.Version] = m.Store
	return info, err
}

func (m *moving) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	return m.finders[file.Path+file.Version].Read(ctx, file, off, n)
}

func TestContract(t *testing.T) {
	for name, settings := range map[string]hub.Settings{"in LFS": {}, "in git": {Gzip: true}, "a mirror with pages": {Mirror: true, PageSize: 3}} {
		t.Run(name, func(t *testing.T) {
			s, tree := start(t, settings), make(hub.Files)
			store := &moving{finders: make(map[string]remote.Store)}
			commit := func() {
				s.Commit(repo, "main", tree)
				store.Store = open(t, repo, nil)
			}
			storetest.Run(t, storetest.Fixture{
				Store: store, Dir: "/top", ReadOnly: true,
				Put: func(_ testing.TB, path string, data []byte) {
					tree[path[1:]] = hub.File{Data: data, LFS: !settings.Gzip || len(data) > 1<<20}
					commit()
					// Only the large file is slow to hash again at each commit.
					maps.DeleteFunc(tree, func(_ string, f hub.File) bool { return len(f.Data) > 1<<20 })
				},
				Remove: func(_ testing.TB, path string) {
					delete(tree, path[1:])
					commit()
				},
			})
		})
	}
}

func TestKindsAndRevisions(t *testing.T) {
	s := start(t, hub.Settings{})
	for written, at := range map[string][2]string{
		"models/a/b": {"a/b", "main"}, "datasets/a/b": {"datasets/a/b", "main"}, "spaces/a/b@v1.0": {"spaces/a/b", "v1.0"},
		"a/b@refs/pr/7": {"a/b", "refs/pr/7"}, "a/b@feature%2Fx%3F": {"a/b", "feature/x?"},
	} {
		content := hub.Files{"small": {Data: []byte(written)}, "large": {Data: []byte(written), LFS: true}}
		commit := s.Commit(at[0], at[1], content)
		for _, name := range []string{written, at[0] + "@" + commit} {
			storetest.Holds(t, open(t, name, nil), "/small", []byte(written))
			storetest.Holds(t, open(t, name, nil), "/large", []byte(written))
		}
	}
}

func TestEachThingIsAskedForOnce(t *testing.T) {
	s, store := start(t, hub.Settings{Latency: 5 * time.Millisecond}), open(t, repo, nil)
	var readers errgroup.Group
	for range 32 {
		readers.Go(func() error { return readAll(t.Context(), store, "/sub/weights") })
	}
	testkit.Must(t, readers.Wait())
	for _, absent := range []string{"/absent", "/absent/x", "/sub/weights/x.npy"} {
		fails(t, readAll(t.Context(), store, absent), fs.ErrNotExist, "hf://owner/name"+absent)
	}
	if counts := s.Counts(); counts.Hub != 2 || counts.CDN != 32 {
		t.Errorf("%+v, want the commit and one signed URL", counts)
	}
}

func TestALargeTreeIsListedByDirectory(t *testing.T) {
	s, tree := start(t, hub.Settings{PageSize: 125}), maps.Clone(files)
	for i := range 1200 {
		tree[fmt.Sprintf("many/%04d", i)] = hub.File{}
	}
	s.Commit(repo, "main", tree)
	store := open(t, repo, nil)
	storetest.Holds(t, store, "/sub/weights", weights)
	if counts := s.Counts(); counts.Hub != 4 {
		t.Errorf("%+v, want no page of the other directory", counts)
	}
	s.Reset()
	var listers errgroup.Group
	for range 8 {
		listers.Go(func() error {
			if listed, err := store.List(t.Context(), "/many"); len(listed) != 1200 {
				return errors.Join(fmt.Errorf("%d names", len(listed)), err)
			}
			return nil
		})
	}
	if testkit.Must(t, listers.Wait()); s.Counts().Hub != 10 {
		t.Errorf("%+v, want each page once", s.Counts())
	}
}

func TestAURLThatNeverWorksIsNotRenewedForEver(t *testing.T) {
	s, store := start(t, hub.Settings{UsesPerURL: -1}), open(t, repo, nil)
	for range 20 {
		fails(t, readAll(t.Context(), store, "/sub/weights"), fs.ErrPermission, "403", "from 127.0.0.2")
	}
	if counts := s.Counts(); counts.Hub != 3 {
		t.Errorf("%+v, want two signed URLs", counts)
	}
	s.Set(hub.Settings{})
	storetest.Holds(t, store, "/sub/weights", weights)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		settings           hub.Settings
		name, token, cause string
		kind               error
	}{
		{hub.Settings{Gated: true}, repo, "", "gated, so its terms must be accepted on its page; no token was sent", fs.ErrPermission},
		{hub.Settings{Private: true}, repo, "", "missing, private or gated, and no token was sent", fs.ErrPermission},
		{hub.Settings{}, repo, "hf_secretWrong", "does not accept the token in HF_TOKEN", fs.ErrPermission},
		{hub.Settings{}, repo, "hf_secret Wrong", "the token in HF_TOKEN has a space", fs.ErrPermission},
		{hub.Settings{}, "owner/other", hub.Token, "no such repository", fs.ErrNotExist},
		{hub.Settings{}, repo + "@v9", "", "no such branch, tag or commit", fs.ErrNotExist},
	} {
		start(t, c.settings)
		t.Setenv("HF_TOKEN", c.token)
		for name := range files {
			fails(t, readAll(t.Context(), open(t, c.name, nil), "/"+name), c.kind, "hf://"+c.name, c.cause)
		}
	}
}

func TestWhereTheTokenIsFound(t *testing.T) {
	home := t.TempDir()
	for _, file := range []string{"named", "hf/token", "xdg/huggingface/token", "home/.cache/huggingface/token"} {
		testkit.WriteFile(t, filepath.Join(home, file), []byte("\ufeff"+hub.Token+" \r\n"))
	}
	testkit.WriteFile(t, home+"/wrong/token", []byte("wrong"))
	for variables, works := range map[string]bool{
		"HF_TOKEN=" + hub.Token + " HUGGING_FACE_HUB_TOKEN=wrong HF_HOME=~/wrong": true,
		"HUGGING_FACE_HUB_TOKEN=" + hub.Token + " HF_HOME=~/wrong":                true,
		"HF_TOKEN_PATH=~/named HF_HOME=~/wrong":                                   true,
		"HF_HOME=$HOME/hf":                                                        true,
		"XDG_CACHE_HOME=" + home + "/xdg":                                         true,
		"HOME=" + home + "/home":                                                  true,
		"HF_HOME=~/absent":                                                        false,
		"HF_TOKEN=" + hub.Token + " HF_HUB_DISABLE_IMPLICIT_TOKEN=yes":            false,
	} {
		t.Run("", func(t *testing.T) {
			start(t, hub.Settings{Private: true})
			server.Setenv(t, append([]string{"HOME=" + home, "HF_HOME=", "HF_TOKEN_PATH=", "XDG_CACHE_HOME="}, strings.Fields(variables)...))
			if err := readAll(t.Context(), open(t, repo, nil), "/sub/weights"); (err == nil) != works || hf.HasToken() != works {
				t.Errorf("%s: %v", variables, err)
			}
		})
	}
}

func TestARationIsWaitedFor(t *testing.T) {
	s := start(t, hub.Settings{Rationed: 900 * time.Millisecond})
	storetest.Holds(t, retry.Wrap(open(t, repo, nil), retry.Options{}), "/sub/weights", weights)
	if counts := s.Counts(); counts.Rationed != 1 {
		t.Errorf("%+v: asked again too soon", counts)
	}

	s.Set(hub.Settings{Rationed: 5 * time.Minute})
	s.Reset()
	store := open(t, repo, nil)
	fails(t, readAll(t.Context(), store, "/config.json"), remote.ErrUnavailable, "429")
	impatient := retry.Wrap(store, retry.Options{Timeout: 200 * time.Millisecond})
	fails(t, readAll(t.Context(), impatient, "/config.json"), remote.ErrUnavailable, "rations requests", "no request for another", "--timeout")
	if counts := s.Counts(); counts.Rationed != 1 {
		t.Errorf("%+v, want one refusal", counts)
	}
}

type notes map[string][]byte

func (n notes) Note(key string) []byte          { return n[key] }
func (n notes) SetNote(key string, note []byte) { n[key] = note }

func TestNotesSaveRequestsAndServeOffline(t *testing.T) {
	s, kept := start(t, hub.Settings{Mirror: true}), make(notes)
	commit := s.Commit(repo, "main", files)
	requests := func(name string) int64 {
		s.Reset()
		if file, err := open(t, name, kept).Stat(t.Context(), "/sub/weights"); err != nil || file.Size != int64(len(weights)) {
			t.Errorf("%s: %+v, %v", name, file, err)
		}
		return s.Counts().Hub
	}
	if first, again, byCommit := requests(repo), requests(repo), requests(repo+"@"+commit); first != 3 || again != 1 || byCommit != 0 {
		t.Errorf("%d, %d and %d requests", first, again, byCommit)
	}
	s.Set(hub.Settings{Rationed: time.Minute})
	fails(t, readAll(t.Context(), open(t, repo, kept), "/config.json"), remote.ErrUnavailable, "HF_HUB_OFFLINE=1", commit[:7])

	for _, variables := range []string{"HF_HUB_OFFLINE=on", "HF_HUB_OFFLINE= TRANSFORMERS_OFFLINE=True"} {
		server.Setenv(t, strings.Fields(variables))
		requests(repo)
		for _, name := range []string{repo, repo + "@other"} {
			fails(t, readAll(t.Context(), open(t, name, kept), "/sub/weights"), nil, "_OFFLINE is set", "not in the cache")
		}
		if counts := s.Counts(); counts != (hub.Counts{}) {
			t.Errorf("offline: %+v", counts)
		}
	}
}

// TestAHubThatIsWrong replaces one answer of an otherwise sound endpoint, which has a path.
func TestAHubThatIsWrong(t *testing.T) {
	sha, digest := strings.Repeat("a", 40), strings.Repeat("b", 64)
	type answer struct{ body, header string }
	revision, tree, resolve := "/hub/api/models/owner/name/revision/main", "/hub/api/models/owner/name/tree/"+sha, "/hub/owner/name/resolve/"+sha+"/f"
	inGit := answer{body: `[{"type": "file", "path": "f", "size": 3}]`}
	sound := map[string]answer{
		revision: {body: `{"sha": "` + sha + `"}`},
		tree:     {body: `[{"type": "file", "path": "f", "size": 3, "lfs": {"oid": "` + digest + `"}}]`},
		resolve:  {body: "abc"},
	}
	for _, c := range []struct {
		cause   string
		answers map[string]answer
	}{
		{"", nil},
		{"", map[string]answer{tree: {"[]", `Link: <http://127.0.0.2:1/elsewhere?cursor=1>; rel="next"`}, tree + "cursor=1": inGit}},
		{"did not answer with the commit", map[string]answer{revision: {body: "<html>Sign in"}}},
		{"did not answer with the commit", map[string]answer{revision: {body: `{"sha": "../main"}`}}},
		{"did not answer with a list", map[string]answer{tree: {body: `{"error": "no"}`}}},
		{"did not answer with a list", map[string]answer{tree: {body: `[{"type": "file", "path": "../f", "size": 3}]`}}},
		{"did not answer with a list", map[string]answer{tree: {body: `[{"type": "file", "path": "f"}]`}}},
		{"more than 2000 pages", map[string]answer{tree: {"[]", `Link: <?cursor=2>; rel="next"`}}},
		{"offers main", map[string]answer{resolve: {"abc", "X-Repo-Commit: main"}}},
		{"lists 3 bytes, and offers 4", map[string]answer{resolve: {"abc", "X-Linked-Size: 4"}}},
		{"lists the SHA-256", map[string]answer{resolve: {"abc", "X-Linked-Etag: " + strings.Repeat("c", 64)}}},
		{"has 4 bytes, and not 3", map[string]answer{resolve: {body: "abcd"}}},
		{"lists 3 bytes, and offers 2", map[string]answer{tree: inGit, resolve: {body: "ab"}}},
		{"more than the 3 bytes", map[string]answer{tree: inGit, resolve: {body: "abcd"}}},
	} {
		answers := maps.Clone(sound)
		maps.Copy(answers, c.answers)
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			found, ok := answers[r.URL.Path+r.URL.RawQuery]
			if !ok {
				found = answers[r.URL.Path]
			}
			if name, value, ok := strings.Cut(found.header, ": "); ok {
				w.Header().Set(name, value)
			}
			fmt.Fprint(w, found.body)
		}))
		server.Setenv(t, []string{"HF_HUB_OFFLINE=", "HF_ENDPOINT=" + web.URL + "/hub/"})
		if store := open(t, repo, nil); c.cause == "" {
			storetest.Holds(t, store, "/f", []byte("abc"))
		} else if err := readAll(t.Context(), store, "/f"); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%v, want %q", err, c.cause)
		}
		web.Close()
	}
}

func TestAnEndpointWithCredentialsIsRefused(t *testing.T) {
	for _, endpoint := range []string{"http://user:secret@127.0.0.1", "http://127.0.0.1/?key=secret", "secret"} {
		t.Setenv("HF_ENDPOINT", endpoint)
		_, err := hf.New(repo, nil)
		fails(t, err, nil, "HF_ENDPOINT")
	}
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"a/b", "datasets/a/b@refs/pr/1/x", "a/b@x%2Fy/z@0.npy", "models/spaces/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		repo, path, err := hf.Split(name)
		if err != nil {
			return
		}
		if again, samePath, err := hf.Split(repo + path); again != repo || samePath != path || strings.Contains(path+"/", "/../") {
			t.Errorf("%q is %q and %q, and then %q and %q: %v", name, repo, path, again, samePath, err)
		}
	})
}
