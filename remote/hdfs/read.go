package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"ndfs/remote"
)

func (s *store) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	if off < 0 || n < 0 || n > file.Size-off {
		return nil, s.pathError("read", file.Path, fmt.Errorf("%d bytes at %d lie outside its %d", n, off, file.Size))
	}
	if n == 0 {
		return io.NopCloser(strings.NewReader("")), nil
	}
	c, _, err := acquire(ctx, s.clients, func(c *client) (int64, error) { return c.seek(file, off) })
	if err != nil {
		return nil, s.readError(file, err)
	}
	return &body{ctx: ctx, store: s, client: c, file: file, left: n}, nil
}

// RequestBytes is the best size for a read. Each asks the namenode twice and dials a
// datanode, which then sends more than was asked for.
func (*store) RequestBytes() int64 { return 16 << 20 }

func (s *store) readError(file remote.Info, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = remote.ErrChanged
	}
	return s.pathError("read", file.Path, err)
}

// pinnedPath returns a path that names the file by its inode id, so that it never
// leads to a replacement. A file in a snapshot keeps its own path: that cannot be
// replaced, and the id would lead to the live file.
func pinnedPath(file remote.Info) string {
	if strings.Contains(file.Path, "/.snapshot/") {
		return file.Path
	}
	return "/.reserved/.inodes/" + idOf(file)
}

func (c *client) seek(file remote.Info, off int64) (_ int64, err error) {
	if c.opened == nil || versionOf(c.opened.Stat()) != file.Version {
		if c.opened, err = c.Open(pinnedPath(file)); err != nil {
			return 0, err
		}
	}
	if versionOf(c.opened.Stat()) != file.Version {
		return 0, errChanged
	}
	if statusOf(c.opened.Stat()).GetEcPolicy() != nil {
		return 0, errErasureCoded
	}
	return c.opened.Seek(off, io.SeekStart)
}

// body is the stream of one Read. It holds a client until it is closed or fails.
type body struct {
	ctx    context.Context
	store  *store
	client *client
	file   remote.Info
	left   int64
	err    error
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if b.left == 0 {
		return 0, io.EOF
	}
	err = b.client.call(b.ctx, func() (err error) {
		n, err = b.receive(p[:min(int64(len(p)), b.left)])
		return err
	})
	if err != nil {
		b.store.clients.release(b.client, err)
		b.err = b.store.readError(b.file, err)
		return 0, b.err
	}
	b.left -= int64(n)
	return n, nil
}

func (b *body) receive(p []byte) (int, error) {
	c := b.client
	dials := c.datanodes.dials.Load()
	n, err := c.opened.Read(p)
	if err == nil && c.datanodes.broken.Load() {
		// The library returns the bytes from just before a break without verifying
		// their checksum.
		err = errors.New("a connection broke")
	}
	if c.datanodes.dials.Load() != dials {
		// The library dialed another datanode, so check the version again. A datanode
		// may serve new bytes under an old block's name, if the file was truncated and
		// appended to. It also cannot tell that a missing block was deleted.
		if found, statErr := c.Stat(pinnedPath(b.file)); statErr != nil {
			return 0, statErr
		} else if versionOf(found) != b.file.Version {
			return 0, errChanged
		}
	}
	return n, err
}

func (b *body) Close() error {
	if b.err == nil {
		// Seeking closes the connection to the datanode, which would otherwise send
		// the rest of its block.
		_, err := b.client.opened.Seek(0, io.SeekStart)
		b.store.clients.release(b.client, err)
	}
	b.err = fs.ErrClosed
	return nil
}
