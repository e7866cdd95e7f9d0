// Package hdfs is a [remote.Store] for the Hadoop Distributed File System.
//
// A file's version consists of its inode id, length and modification time. A read
// opens the file by its id where it can, and delivers only bytes whose checksums
// were verified. Erasure-coded files are listed, but cannot be read.
// Configuration and credentials come from the environment, in the same way as for
// Hadoop's own client.
package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/colinmarc/hdfs/v2"

	"ndfs/remote"
	"ndfs/remote/retry"
)

// pageSize is how many entries a listing asks for at once. It is the namenode's
// default.
const pageSize = 1000

type store struct {
	authority string
	clients   *pool
}

// New returns the store of a cluster. authority is host:port, a nameservice, or ""
// for the configured default. New reads the configuration, but does not connect.
func New(authority string) (remote.Store, error) {
	options, err := configure(authority)
	if err != nil {
		return nil, err
	}
	return &store{authority: authority, clients: newPool(options)}, nil
}

func (s *store) URL(path string) string { return "hdfs://" + s.authority + path }

func (s *store) Close() error {
	s.clients.close()
	return nil
}

func (s *store) pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: s.URL(path), Err: err}
}

func (s *store) Stat(ctx context.Context, path string) (remote.Info, error) {
	info, err := withClient(ctx, s.clients, func(c *client) (remote.Info, error) { return stat(c, path) })
	return info, s.pathError("stat", path, err)
}

func stat(c *client, name string) (remote.Info, error) {
	found, err := statFile(c, name)
	if err != nil {
		return remote.Info{}, err
	}
	return infoOf(name, found), nil
}

func statFile(c *client, name string) (fs.FileInfo, error) {
	found, err := c.Stat(name)
	// If a parent in the path is a file, the namenode reports "permission denied".
	// Other stores report that the path does not exist.
	if errors.Is(err, fs.ErrPermission) && name != "/" {
		parent, parentErr := statFile(c, path.Dir(name))
		if errors.Is(parentErr, fs.ErrNotExist) || (parentErr == nil && !parent.IsDir()) {
			err = fs.ErrNotExist
		}
	}
	return found, err
}

func infoOf(path string, found fs.FileInfo) remote.Info {
	info := remote.Info{Path: path, ModTime: found.ModTime(), Mode: found.Mode().Perm()}
	switch {
	case found.IsDir():
		info.Kind = remote.Dir
	case found.Mode()&fs.ModeSymlink != 0:
		info.Kind, info.Target = remote.Link, string(statusOf(found).GetSymlink())
	default:
		info.Size, info.Version = found.Size(), versionOf(found)
	}
	return info
}

func statusOf(found fs.FileInfo) *hdfs.FileStatus { return found.Sys().(*hdfs.FileStatus) }

func versionOf(found fs.FileInfo) string {
	return fmt.Sprintf("%d-%d-%d", statusOf(found).GetFileId(), found.Size(), found.ModTime().UnixMilli())
}

func idOf(file remote.Info) string {
	id, _, _ := strings.Cut(file.Version, "-")
	return id
}

func (s *store) List(ctx context.Context, dir string) ([]remote.Info, error) {
	entries, err := withClient(ctx, s.clients, func(c *client) ([]remote.Info, error) { return list(ctx, c, dir) })
	// The namenode sorts names as signed bytes, which is not Go's order.
	slices.SortFunc(entries, func(a, b remote.Info) int { return strings.Compare(a.Path, b.Path) })
	return entries, s.pathError("list", dir, err)
}

func list(ctx context.Context, c *client, dir string) (entries []remote.Info, err error) {
	folder, err := c.Open(dir)
	if err != nil {
		return nil, err
	}
	if !folder.Stat().IsDir() {
		return nil, errNotDir
	}
	for {
		page, err := folder.Readdir(pageSize)
		if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			return nil, err
		}
		for _, found := range page {
			entries = append(entries, infoOf(path.Join(dir, found.Name()), found))
		}
		if len(page) < pageSize {
			return entries, nil
		}
		retry.Progress(ctx)
	}
}
