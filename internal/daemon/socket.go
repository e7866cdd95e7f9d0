package daemon

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"ndfs/internal/browse"
	"ndfs/internal/control"
	"ndfs/internal/linkpath"
	"ndfs/internal/mount"
)

// openSocket makes the socket. Connections wait until the server is started.
func (d *daemon) openSocket() error {
	socket, err := d.listen()
	if err != nil && d.opts.Socket == "" {
		d.log.Warn("there is no socket, so jobs will copy tensors through the mount", "error", err)
		return nil
	} else if err != nil {
		return err
	}
	d.socket, d.fixed.Socket = socket, socket.Path
	d.server = control.NewServer(socket, control.Options{
		Find: d.find, Status: d.statusJSON,
		Log: d.log, Observe: d.metrics.Observe, Stager: d.opts.Stager,
	})
	d.closers = append(d.closers, func() error {
		d.server.Close()
		return nil
	})
	return nil
}

func (d *daemon) find(_ context.Context, name string) (browse.Direct, error) {
	d.catalog.Invalidate()
	return browse.Direct{Tree: d.tree, Path: name, Name: name, Cache: d.resolver.CacheFor(d.catalog)}, nil
}

func (d *daemon) listen() (socket *control.Socket, err error) {
	dir := d.fixed.MountPoint
	switch {
	case d.inheritsSocket():
		socket, err = control.ListenBeside(d.old.Socket, d.opts.AllowOther)
	case d.opts.Socket != "":
		socket, err = control.Listen(d.opts.Socket, d.opts.AllowOther)
	default:
		socket, err = control.ListenDefault(d.fixed.Source+"\x00"+dir, d.opts.AllowOther)
	}
	if err == nil && liesWithin(socket.Path, dir) {
		socket.Close()
		return nil, fmt.Errorf("the socket %s lies inside the mount point %s, which would hide it", socket.Path, dir)
	}
	return socket, err
}

// inheritsSocket reports whether the predecessor's path is the one to use. Jobs may know
// it, so it is kept unless another is named, or the users who are now let in cannot reach it.
func (d *daemon) inheritsSocket() bool {
	old, err := os.Lstat(d.old.Socket)
	if err != nil || old.Mode().Type() != fs.ModeSocket {
		return false
	}
	if d.opts.Socket != "" {
		named, err := os.Lstat(d.opts.Socket)
		return err == nil && os.SameFile(named, old)
	}
	becomesPublic := d.opts.AllowOther && old.Mode()&0o002 == 0
	return !becomesPublic || allCanEnter(filepath.Dir(d.old.Socket))
}

func allCanEnter(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o001 != 0 && (dir == "/" || allCanEnter(filepath.Dir(dir)))
}

// liesWithin reports whether a path leads into dir. It is false if either is empty.
func liesWithin(path, dir string) bool {
	resolved, err := mount.Resolve(path)
	return err == nil && path != "" && linkpath.Within(resolved, dir)
}
