package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/colinmarc/hdfs/v2"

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

// openFile is one version of a file, with the places of its blocks.
type openFile struct {
	*hdfs.FileReader
	path     string
	openedAs string // the path, or one that names the inode
}

// openVersion opens a file by its inode id, which never leads to a replacement. That
// does not work in a snapshot, where the id leads to the live file, nor behind a router,
// which may look for it in another nameservice. There it opens the path.
func (c *client) openVersion(file remote.Info) (*openFile, error) {
	if !strings.Contains(file.Path, "/.snapshot/") {
		byID := "/.reserved/.inodes/" + idOf(file)
		reader, err := c.Open(byID)
		if err == nil && versionOf(reader.Stat()) == file.Version {
			return &openFile{reader, file.Path, byID}, nil
		}
		if errors.Is(classify(err, ""), remote.ErrUnavailable) {
			return nil, err
		}
	}
	reader, err := c.Open(file.Path)
	if err != nil {
		return nil, err
	}
	if versionOf(reader.Stat()) != file.Version {
		return nil, errChanged
	}
	// The library asks for the blocks by path, at its first read. They are this version's
	// if the path still has it afterwards.
	if _, err := reader.Read(nil); err != nil {
		return nil, err
	}
	opened := &openFile{reader, file.Path, file.Path}
	return opened, c.checkVersion(opened)
}

func (c *client) checkVersion(opened *openFile) error {
	found, err := c.Stat(opened.openedAs)
	if err == nil && versionOf(found) != versionOf(opened.Stat()) {
		return errChanged
	}
	return err
}

func (c *client) seek(file remote.Info, off int64) (int64, error) {
	if c.opened == nil || c.opened.path != file.Path || versionOf(c.opened.Stat()) != file.Version {
		opened, err := c.openVersion(file)
		if err != nil {
			return 0, err
		}
		c.opened = opened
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
		if err := c.checkVersion(c.opened); err != nil {
			return 0, err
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
