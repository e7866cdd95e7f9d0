package hdfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"ndfs/remote"
	"ndfs/remote/retry"
)

const (
	// pieceSize is how much is written in one call. Each piece has its own timeout.
	pieceSize       = 1 << 20
	replicationPoll = 20 * time.Millisecond
)

// writer writes a hidden file beside the destination, and renames it on Commit.
// Between two writes, however far apart, the library renews the file's lease and
// sends heartbeats through its pipeline.
type writer struct {
	ctx       context.Context
	store     *store
	path      string
	temporary *remote.Leftover // nil once that file is renamed or removed
	replace   bool
	attrs     remote.Attrs

	client *client // nil once the file is closed
	file   *hdfs.FileWriter
	err    error // why nothing more can be written
}

// Create gives the new file the permissions of the file that it replaces.
func (s *store) Create(ctx context.Context, name string, _ int64, replace bool) (remote.Writer, error) {
	w := &writer{ctx: ctx, store: s, path: name, replace: replace, temporary: &remote.Leftover{Path: name, ID: rand.Text()}}
	if err := w.start(); err != nil {
		return nil, s.pathError("create", name, err)
	}
	return w, nil
}

func (w *writer) start() error {
	old, err := query(w.ctx, w.store, func(c *client) (fs.FileInfo, error) { return w.checkDestination(c, 0) })
	if err != nil {
		return err
	}
	if err := remote.RecordLeftover(w.ctx, *w.temporary); err != nil {
		return err
	}
	temporary := temporaryName(*w.temporary)
	return retry.Step(w.ctx, func(ctx context.Context) (err error) {
		w.client, w.file, err = acquire(ctx, w.store.clients, func(c *client) (*hdfs.FileWriter, error) {
			_ = c.Remove(temporary) // an earlier attempt may have made it; create reports any real problem
			return create(c, temporary, old)
		})
		return err
	})
}

func temporaryName(leftover remote.Leftover) string {
	return path.Join(path.Dir(leftover.Path), ".ndfs-"+leftover.ID+".tmp")
}

func create(c *client, name string, old fs.FileInfo) (*hdfs.FileWriter, error) {
	file, err := c.Create(name)
	if err != nil {
		return nil, err
	}
	found, err := c.Stat(name)
	if err == nil && statusOf(found).GetEcPolicy() != nil {
		return nil, cmp.Or(c.Remove(name), error(errErasureCoded))
	}
	if err == nil && old != nil && old.Mode().Perm() != found.Mode().Perm() {
		err = c.Chmod(name, old.Mode().Perm())
	}
	return file, err
}

// stream runs a call on the open file. It is not retried, because only this client
// can write to that file.
func (w *writer) stream(work func(context.Context) error) error {
	return retry.Once(w.ctx, func(ctx context.Context) error {
		return w.client.call(ctx, func() error { return work(ctx) })
	})
}

// checkDestination returns the file that is to be replaced, if any. A file with the
// given id, unless that is 0, is the writer's own, and is always allowed.
func (w *writer) checkDestination(c *client, id uint64) (fs.FileInfo, error) {
	old, err := statFile(c, w.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case id != 0 && statusOf(old).GetFileId() == id:
	case !w.replace:
		return nil, fs.ErrExist
	case old.IsDir():
		return nil, classifiedError{syscall.EISDIR}
	}
	return old, nil
}

func (w *writer) SetAttrs(attrs remote.Attrs) { w.attrs = attrs }

func (w *writer) Write(p []byte) (written int, _ error) {
	for piece := range slices.Chunk(p, pieceSize) {
		if w.err != nil {
			break
		}
		w.err = w.store.pathError("write", w.path, w.stream(func(context.Context) error {
			n, err := w.file.Write(piece)
			written += n
			return err
		}))
	}
	return written, w.err
}

func (w *writer) Commit() error {
	if w.err == nil {
		w.err = w.store.pathError("write", w.path, w.publish())
	}
	if w.err != nil {
		return w.err
	}
	w.err, w.temporary = fs.ErrClosed, nil
	return nil
}

func (w *writer) publish() error {
	temporary := temporaryName(*w.temporary)
	var written inode
	err := w.stream(func(ctx context.Context) error {
		err := w.file.Close()
		for ; hdfs.IsErrReplicating(err) && ctx.Err() == nil; err = w.file.Close() {
			time.Sleep(replicationPoll)
		}
		if err != nil {
			return err
		}
		written, err = inodeAt(w.client, temporary)
		return err
	})
	if err != nil {
		return err
	}
	w.store.clients.release(w.client, nil)
	w.client = nil
	if w.attrs != (remote.Attrs{}) {
		if err := w.store.setAttrs(w.ctx, temporary, w.attrs); err != nil {
			return err
		}
	}
	return w.store.step(w.ctx, func(c *client) error {
		old, err := w.checkDestination(c, written.id)
		if err != nil || (old != nil && statusOf(old).GetFileId() == written.id) {
			return err // nil if an earlier attempt took effect, and its reply was lost
		}
		return c.Rename(temporary, w.path)
	})
}

func (w *writer) Abort() error {
	w.err = fs.ErrClosed
	if w.client != nil {
		w.client.discard()
		_ = w.file.Abandon() // only stops its goroutines, since the sockets are closed
		w.client = nil
	}
	if w.temporary == nil {
		return nil
	}
	if err := w.store.Discard(context.WithoutCancel(w.ctx), *w.temporary); err != nil {
		return err
	}
	w.temporary = nil
	return nil
}
