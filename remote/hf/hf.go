// Package hf is a read-only [remote.Store] for one commit of a repository on the
// Hugging Face Hub.
//
// The first call pins the commit that the revision names, and nothing changes after that.
// The Hub rations requests, so the store asks for each thing once: the commit with its
// tree, and a signed URL for each large file. A file's version is the digest that the tree gives.
//
// The endpoint, the token and the offline mode come from the variables and the token file
// of huggingface_hub. The token goes to the endpoint alone.
package hf

import (
	"context"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"

	"ndfs/internal/memo"
	"ndfs/remote"
	"ndfs/remote/internal/web"
	"ndfs/remote/retry"
)

// maxSigned bounds the files whose signed URLs are remembered.
const maxSigned = 10_000

// Notes keeps small values between processes, and may lose any of them.
type Notes interface {
	// Note returns nil if there is none.
	Note(key string) []byte
	SetNote(key string, note []byte)
}

type store struct {
	repo  repository
	hub   *endpoint
	notes Notes

	pinning web.Gate
	pinned  atomic.Pointer[commit]

	// mu guards dirs and listings, and makes each of files once. No request is made under it.
	mu sync.Mutex
	// dirs holds the complete listings, each sorted.
	dirs     map[string][]entry
	listings map[string]*listing
	files    *memo.LRU[*web.File]
}

// New returns the store of a repository, written as [TYPE/]OWNER/NAME[@REVISION]. It reads
// the environment, but sends no request. notes may be nil. It keeps commits and trees, which
// saves requests, and is all that the store knows while it is offline.
func New(repo string, notes Notes) (remote.Store, error) {
	r, path, err := parse(repo)
	if err != nil {
		return nil, err
	} else if path != "/" {
		return nil, errForm
	}
	hub, err := newEndpoint()
	if err != nil {
		return nil, err
	}
	return &store{
		repo: r, hub: hub, notes: notes,
		dirs: make(map[string][]entry), listings: make(map[string]*listing), files: memo.NewLRU[*web.File](maxSigned),
	}, nil
}

func (s *store) URL(path string) string {
	return "hf://" + s.repo.String() + strings.TrimSuffix(path, "/")
}

// Commit returns the commit that is pinned, or nothing before the first call.
func (s *store) Commit() string {
	if pinned := s.pinned.Load(); pinned != nil {
		return pinned.SHA
	}
	return ""
}

// CacheKey leaves out the revision, so that a new commit fetches only the files that changed.
func (s *store) CacheKey(file remote.Info) string { return s.key("file", file.Path, file.Version) }

func (s *store) Stat(ctx context.Context, path string) (remote.Info, error) {
	retry.FromMemory(ctx)
	found, err := s.find(ctx, path)
	if err != nil {
		return remote.Info{}, s.pathError("stat", path, err)
	}
	return found.info(s.pinned.Load()), nil
}

func (s *store) List(ctx context.Context, dir string) ([]remote.Info, error) {
	retry.FromMemory(ctx)
	entries, err := s.list(ctx, dir)
	if err != nil {
		return nil, s.pathError("list", dir, err)
	}
	infos := make([]remote.Info, len(entries))
	for i, e := range entries {
		infos[i] = e.info(s.pinned.Load())
	}
	return infos, nil
}

func (s *store) Create(_ context.Context, path string, _ int64, _ bool) (remote.Writer, error) {
	return nil, s.pathError("create", path, web.ErrReadOnly)
}

func (s *store) Close() error {
	s.hub.client.Close()
	return nil
}

func (s *store) pathError(op, path string, err error) error {
	return &fs.PathError{Op: op, Path: s.URL(path), Err: err}
}
