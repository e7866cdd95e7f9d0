package hub

import (
	"bytes"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// File is the content of a file in a commit.
type File struct {
	Data []byte
	// LFS puts the file on the second host.
	LFS bool
	// Blob, instead of Data, is the path of a large file that is named by its SHA-256.
	Blob string
}

// Files is a whole tree, by path.
type Files map[string]File

// DistilGPT2 returns the published model that set-up downloads, and the folder that has it.
func DistilGPT2(t testing.TB) (files Files, dir string) {
	dir = testkit.Tool(t, "models/models--distilbert--distilgpt2/snapshots/2290a62682d06624634c1f46a6ad5be0f47f38aa")
	blob, err := filepath.EvalSymlinks(filepath.Join(dir, "model.safetensors"))
	testkit.Must(t, err)
	files = Files{"model.safetensors": {Blob: blob, LFS: true}}
	for _, name := range []string{"config.json", "generation_config.json"} {
		files[name] = File{Data: testkit.ReadFile(t, filepath.Join(dir, name))}
	}
	return files, dir
}

type commit struct {
	sha   string
	time  time.Time
	files map[string]*blob
}

type blob struct {
	io.ReaderAt
	size int64
	// oid is git's name for the file, or for its pointer if it has a sha256.
	oid, sha256 string
}

// Commit points a branch of a repository, such as "owner/name" or "datasets/owner/name", at a
// new tree. It returns the commit.
func (s *Server) Commit(repo, branch string, files Files) string {
	c := &commit{sha: gitID([]byte(rand.Text())), time: time.Now(), files: make(map[string]*blob)}
	for name, file := range files {
		c.files[name] = s.blobOf(file)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revisions[repo] == nil {
		s.revisions[repo] = make(map[string]*commit)
	}
	s.revisions[repo][branch], s.revisions[repo][c.sha] = c, c
	return c.sha
}

func (s *Server) blobOf(file File) *blob {
	b := &blob{ReaderAt: bytes.NewReader(file.Data), size: int64(len(file.Data))}
	if !file.LFS {
		b.oid = gitID(file.Data)
		return b
	}
	if b.sha256 = fmt.Sprintf("%x", sha256.Sum256(file.Data)); file.Blob != "" {
		opened, err := os.Open(file.Blob)
		testkit.Must(s.t, err)
		s.t.Cleanup(func() { opened.Close() })
		info, err := opened.Stat()
		testkit.Must(s.t, err)
		b.ReaderAt, b.size, b.sha256 = opened, info.Size(), info.Name()
	}
	b.oid = gitID(b.pointer())
	return b
}

func (b *blob) pointer() []byte {
	return fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", b.sha256, b.size)
}

func (b *blob) open() io.ReadSeeker { return io.NewSectionReader(b, 0, b.size) }

func gitID(data []byte) string {
	return fmt.Sprintf("%x", sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(data)), data...)))
}
