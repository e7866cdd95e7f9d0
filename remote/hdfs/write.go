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
type writer struct {
	ctx       context.Context
	store     *store
	path      string
	temporary string // empty once that file is renamed or removed
	replace   bool

	client *client // nil once the file is closed
	file   *hdfs.FileWriter
	err    error // why nothing more can be written
}

func (s *store) Create(ctx context.Context, name string, _ int64, replace bool) (remote.Writer, error) {
	w := &writer{ctx: ctx, store: s, path: name, replace: replace}
	temporary := path.Join(path.Dir(name), ".ndfs-"+rand.Text()+".tmp")
	if err := w.step(ctx, func(c *client) error { return w.checkDestination(c, "") }); err != nil {
		return nil, s.pathError("create", name, err)
	}
	err := retry.Step(ctx, func(ctx context.Context) (err error) {
		w.client, w.file, err = acquire(ctx, s.clients, func(c *client) (*hdfs.FileWriter, error) {
			_ = c.Remove(temporary) // an earlier attempt may have made it; create reports any real problem
			return create(c, temporary)
		})
		return err
	})
	if err != nil {
		return nil, s.pathError("create", name, err)
	}
	w.temporary = temporary
	return w, nil
}

func create(c *client, name string) (*hdfs.FileWriter, error) {
	file, err := c.Create(name)
	if err != nil {
		return nil, err
	}
	found, err := c.Stat(name)
	if err == nil && statusOf(found).GetEcPolicy() != nil {
		return nil, cmp.Or(c.Remove(name), error(errErasureCoded))
	}
	return file, err
}

// step runs calls to the namenode that are safe to retry, with any client.
func (w *writer) step(ctx context.Context, work func(*client) error) error {
	return retry.Step(ctx, func(ctx context.Context) error {
		_, err := withClient(ctx, w.store.clients, func(c *client) (struct{}, error) { return struct{}{}, work(c) })
		return err
	})
}

// stream runs a call on the open file. It is not retried, because only this client
// can write to that file.
func (w *writer) stream(work func(context.Context) error) error {
	return retry.Once(w.ctx, func(ctx context.Context) error {
		return w.client.call(ctx, func() error { return work(ctx) })
	})
}

// checkDestination fails if the destination exists and may not be replaced. A file
// with the given id is the writer's own, and is allowed.
func (w *writer) checkDestination(c *client, id string) error {
	switch old, err := stat(c, w.path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case old.Kind == remote.File && idOf(old) == id:
		return nil
	case !w.replace:
		return fs.ErrExist
	case old.Kind == remote.Dir:
		return classifiedError{syscall.EISDIR}
	}
	return nil
}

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
	w.err, w.temporary = fs.ErrClosed, ""
	return nil
}

func (w *writer) publish() error {
	var id string
	err := w.stream(func(ctx context.Context) error {
		err := w.file.Close()
		for ; hdfs.IsErrReplicating(err) && ctx.Err() == nil; err = w.file.Close() {
			time.Sleep(replicationPoll)
		}
		if err != nil {
			return err
		}
		written, err := stat(w.client, w.temporary)
		id = idOf(written)
		return err
	})
	if err != nil {
		return err
	}
	w.store.clients.release(w.client, nil)
	w.client = nil
	return w.step(w.ctx, func(c *client) error { return w.rename(c, id) })
}

// rename moves the file to its destination. It also succeeds if an earlier attempt
// did so and its reply was lost.
func (w *writer) rename(c *client, id string) error {
	if err := w.checkDestination(c, id); err != nil {
		return err
	}
	err := c.Rename(w.temporary, w.path)
	if errors.Is(err, fs.ErrNotExist) {
		if found, statErr := stat(c, w.path); statErr == nil && idOf(found) == id {
			return nil
		}
	}
	return err
}

func (w *writer) Abort() error {
	w.err = fs.ErrClosed
	if w.client != nil {
		w.client.discard()
		_ = w.file.Abandon() // only stops its goroutines, since the sockets are closed
		w.client = nil
	}
	temporary := w.temporary
	if temporary == "" {
		return nil
	}
	err := w.step(context.WithoutCancel(w.ctx), func(c *client) error { return c.Remove(temporary) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return w.store.pathError("remove", temporary, err)
	}
	w.temporary = ""
	return nil
}
