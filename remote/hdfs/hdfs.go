// Package hdfs is a [remote.Store] for the Hadoop Distributed File System.
//
// A file's version is its id, length and time. Reads open the id, not the path,
// and deliver only bytes whose checksums were checked. Erasure-coded files are
// listed, and refused when read. Configuration and credentials come from the
// environment, as Hadoop's own client finds them.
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

// pageSize is the namenode's own default.
const pageSize = 1000

type store struct {
	authority string
	clients   *pool
}

// New returns the store of a cluster: host:port, a nameservice, or "" for the
// configured default. It reads configuration, and sends nothing.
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
	info, err := borrow(ctx, s.clients, func(c *client) (remote.Info, error) { return stat(c, path) })
	return info, s.pathError("stat", path, err)
}

func stat(c *client, name string) (remote.Info, error) {
	found, err := c.Stat(name)
	if err == nil {
		return describe(name, found), nil
	}
	// The namenode denies access to a path that leads through a file.
	if errors.Is(err, fs.ErrPermission) && name != "/" {
		parent, parentErr := stat(c, path.Dir(name))
		if errors.Is(parentErr, fs.ErrNotExist) || (parentErr == nil && parent.Kind == remote.File) {
			err = fs.ErrNotExist
		}
	}
	return remote.Info{}, err
}

func describe(path string, found fs.FileInfo) remote.Info {
	info := remote.Info{Path: path, ModTime: found.ModTime()}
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
	entries, err := borrow(ctx, s.clients, func(c *client) ([]remote.Info, error) { return list(ctx, c, dir) })
	// The namenode compares signed bytes.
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
			entries = append(entries, describe(path.Join(dir, found.Name()), found))
		}
		if len(page) < pageSize {
			return entries, nil
		}
		retry.Progress(ctx)
	}
}
