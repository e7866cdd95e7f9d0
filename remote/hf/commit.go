package hf

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"ndfs/remote"
	"ndfs/remote/retry"
)

const (
	// maxReplyBytes bounds one reply of the Hub's API.
	maxReplyBytes = 64 << 20
	// maxSiblings is the length from which the files that come with a commit are not trusted to be all.
	maxSiblings = 1000
	// keyVersion is raised when the meaning of a key or of a note changes.
	keyVersion = "hf 1"
)

// isDigest accepts a SHA-1 or a SHA-256.
var isDigest = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`).MatchString

// commit is part of the Hub's reply, and is also a note.
type commit struct {
	SHA          string    `json:"sha"`
	LastModified time.Time `json:"lastModified"`
}

// pin sets pinned, once, to the commit that the revision names.
func (s *store) pin(ctx context.Context) error {
	if s.pinned.Load() != nil {
		return nil
	}
	var saved commit
	isSaved := s.load(s.key("commit", s.repo.revision), &saved) && isDigest(saved.SHA)
	if isSaved && (s.hub.offline != "" || saved.SHA == s.repo.revision) {
		s.pinned.CompareAndSwap(nil, &saved)
		return nil
	}
	err := retry.Step(ctx, func(ctx context.Context) error {
		return s.pinning.Do(ctx, func() error { return s.askCommit(ctx) })
	})
	if isSaved && errors.Is(err, remote.ErrUnavailable) {
		err = fmt.Errorf("%w; with HF_HUB_OFFLINE=1 the cache serves commit %.7s", err, saved.SHA)
	}
	return err
}

func (s *store) askCommit(ctx context.Context) error {
	if s.pinned.Load() != nil {
		return nil
	}
	call := s.repo.apiPath("revision", s.repo.revision, "")
	if s.repo.kind == defaultKind { // a data set may have far too many files
		call += "?blobs=true"
	}
	u, err := s.hub.url(call)
	if err != nil {
		return err
	}
	reply, err := s.hub.client.Fetch(ctx, u, maxReplyBytes)
	if err != nil {
		return err
	}
	var found revision
	if json.Unmarshal(reply.Body, &found) != nil || !isDigest(found.SHA) || isDigest(s.repo.revision) && found.SHA != s.repo.revision {
		return s.errNoHub("the commit of a revision")
	}
	if files, ok := found.files(); ok {
		s.saveDirs(found.SHA, "/", byDirectory(files))
	}
	s.pinned.Store(new(found.commit))
	s.save(s.key("commit", s.repo.revision), found.commit)
	s.save(s.key("commit", found.SHA), found.commit)
	return nil
}

// revision is the Hub's reply about a commit.
type revision struct {
	commit
	Siblings []struct {
		RFilename, BlobID string
		Size              *int64
		LFS               *struct{ SHA256 string }
	}
}

// files returns the whole tree, which saves a round trip. It reports false if directories
// must be listed instead, since a mirror may leave out the sizes, and a long list may be cut.
func (r revision) files() (files []entry, ok bool) {
	for _, sibling := range r.Siblings {
		file := described{path: sibling.RFilename, size: sibling.Size, gitID: sibling.BlobID}
		if sibling.LFS != nil {
			file.sha256 = &sibling.LFS.SHA256
		}
		e, ok := file.entry(r.SHA)
		if !ok {
			return nil, false
		}
		files = append(files, e)
	}
	return files, len(files) > 0 && len(files) < maxSiblings
}

func (s *store) errNoHub(wanted string) error {
	return fmt.Errorf("%s did not answer with %s, as a Hub would: check HF_ENDPOINT and any proxy", s.hub.base, wanted)
}

// key names something of this repository, at any revision.
func (s *store) key(parts ...string) string {
	return strings.Join(append([]string{keyVersion, s.hub.base.String(), s.repo.kind, s.repo.id}, parts...), "\x00")
}

func (s *store) load(key string, value any) bool {
	return s.notes != nil && json.Unmarshal(s.notes.Note(key), value) == nil
}

func (s *store) save(key string, value any) {
	if note, err := json.Marshal(value); err == nil && s.notes != nil {
		s.notes.SetNote(key, note)
	}
}
