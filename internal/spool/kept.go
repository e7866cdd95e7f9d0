package spool

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ndfs/internal/errkind"
	"ndfs/remote"
	"ndfs/remote/s3"
)

// A kept file's directory has its bytes and a record. A later save to its destination,
// whether published or kept, takes its place. An append does not, since it began from the
// store's version. Nor is a file that is no readable container kept in place of one that is.
const (
	dataName   = "data"
	recordName = "record.json"
)

// Summary tells a user about a kept file.
type Summary struct {
	// URL is the destination, as a user would write it.
	URL   string    `json:"url"`
	Size  int64     `json:"size"`
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
	// File is where its bytes are. It is not stored, so that a spool can be moved.
	File string `json:"file,omitempty"`
}

// Kept is a finished file that its store did not take. Its JSON is a stored format.
type Kept struct {
	Summary
	// Store and Path are the URL's two parts. Path is bytes, since a name need not be UTF-8.
	Store     string       `json:"store"`
	Path      []byte       `json:"path"`
	S3        s3.Options   `json:"s3,omitzero"`
	Attrs     remote.Attrs `json:"attrs"`
	Unwritten bool         `json:"unwritten,omitempty"`
	// Replaces is the version that the store had then, as guard gives it.
	Replaces *string `json:"replaces,omitempty"`
}

// keptPrefix starts the names of the directories that are kept for a destination.
func (s *Spool) keptPrefix(name string) string {
	key := sha256.Sum256([]byte(s.opts.S3.Endpoint + "\x00" + s.store.URL(name)))
	return filepath.Join(s.opts.Dir, keptName, fmt.Sprintf("%x-", key[:12]))
}

// keptFor returns the directories that are kept for a destination.
func (s *Spool) keptFor(name string) []string {
	prefix := s.keptPrefix(name)
	return slices.DeleteFunc(namesIn(filepath.Dir(prefix)), func(dir string) bool { return !strings.HasPrefix(dir, prefix) })
}

// keep saves the file for a later Push to a path, and returns cause with a word on that. It
// keeps nothing that the guard has refused, or that the spool's disk may have damaged.
func (f *File) keep(name string, replaces *string, cause error) error {
	if errors.Is(cause, errSpoolDisk) {
		f.update(func(st *state) { st.failed, st.withheld = cause, true }) // the disk reports it only once
	}
	if errors.Is(cause, errRefused) || errors.Is(cause, errSpoolDisk) {
		return cause
	}
	s, now := f.spool, f.snapshot()
	if s.keepsContainer(name) && errkind.IsFormatError(f.content().check(s.catalog, name)) {
		return fmt.Errorf("%w; the file is no readable container, so the one that was kept before stays", cause)
	}
	record, _ := json.Marshal(Kept{ // none of these types can fail to encode
		Summary: Summary{URL: s.store.URL(name), Size: now.Size, Time: time.Now(), Error: cause.Error()},
		Store:   s.store.URL("/"), Path: []byte(name), S3: s.opts.S3, Attrs: now.attrs(), Unwritten: f.content().unwritten, Replaces: replaces,
	})
	draft := s.work.newName()
	dir := s.keptPrefix(name) + filepath.Base(draft)
	if err := f.linkInto(draft, dir, record); err != nil {
		_ = os.RemoveAll(draft)
		return fmt.Errorf("%w; nor could the file be kept: %s", cause, err.Error())
	}
	_ = f.unkeep() // what stays of an earlier attempt has the same bytes
	if f.kept = append(f.kept, dir); f.isNew {
		s.dropKept(name, dir)
	}
	return fmt.Errorf("%w; the file is kept for `ndfs push`", cause)
}

// keepsContainer reports whether a readable container is kept for a destination.
func (s *Spool) keepsContainer(name string) bool {
	return slices.ContainsFunc(s.keptFor(name), func(dir string) bool {
		var kept Kept
		data, err := os.Open(filepath.Join(dir, dataName))
		if err != nil {
			return false
		}
		defer data.Close()
		return readJSON(filepath.Join(dir, recordName), &kept) == nil && content{data, kept.Size, kept.Unwritten}.check(s.catalog, name) == nil
	})
}

// linkInto builds a kept file's directory under one name, and gives it the other once it is durable.
func (f *File) linkInto(draft, dir string, record []byte) error {
	if err := cmp.Or(f.data.Sync(), os.Mkdir(draft, 0o700)); err != nil {
		return err
	}
	if err := cmp.Or(os.Link(f.data.Name(), filepath.Join(draft, dataName)), os.WriteFile(filepath.Join(draft, recordName), record, 0o600)); err != nil {
		return err
	}
	if err := cmp.Or(syncPath(filepath.Join(draft, recordName)), syncPath(draft)); err != nil {
		return err
	}
	return cmp.Or(os.Rename(draft, dir), syncPath(filepath.Dir(dir)))
}

func syncPath(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// unkeep is called before the bytes change, since they are then no longer a finished file.
func (f *File) unkeep() error {
	for _, dir := range f.kept {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	f.kept = nil
	return nil
}

// dropKept removes what is kept for a destination, except for one directory.
func (s *Spool) dropKept(name, except string) {
	for _, dir := range s.keptFor(name) {
		if dir != except {
			_ = os.RemoveAll(dir) // if it stays, Push sees that the store's file is newer
		}
	}
}

// ListKept returns all that is kept in a spool's directory, oldest first.
func ListKept(spool string) (all []Kept, err error) {
	top := filepath.Join(spool, keptName)
	if err := checkOwner(top); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, dir := range namesIn(top) {
		var kept Kept
		if failure := readJSON(filepath.Join(dir, recordName), &kept); failure == nil {
			kept.File = filepath.Join(dir, dataName)
			all = append(all, kept)
		} else if !errors.Is(failure, fs.ErrNotExist) { // which means that it is being removed
			err = errors.Join(err, fmt.Errorf("%s: %w", dir, failure))
		}
	}
	slices.SortFunc(all, func(a, b Kept) int { return a.Time.Compare(b.Time) })
	return all, err
}

// SpoolDir returns the directory of the spool that holds a kept file.
func (k Kept) SpoolDir() string { return k.File[:strings.LastIndex(k.File, keptName)] }

// Discard removes a kept file.
func (k Kept) Discard() error { return os.RemoveAll(filepath.Dir(k.File)) }
