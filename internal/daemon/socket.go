package daemon

import (
	"fmt"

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
	d.fixed.Socket = socket.Path
	d.server = control.NewServer(socket, control.Options{
		Tree: d.tree, Cache: d.resolver.CacheFor(d.catalog), Status: d.statusJSON,
		Log: d.log, Observe: d.metrics.Observe, Stager: d.opts.Stager,
	})
	d.closers = append(d.closers, func() error {
		d.server.Close()
		return nil
	})
	return nil
}

func (d *daemon) listen() (socket *control.Socket, err error) {
	dir := d.fixed.MountPoint
	if d.opts.Socket != "" {
		socket, err = control.Listen(d.opts.Socket, d.opts.AllowOther)
	} else {
		socket, err = control.ListenDefault(d.fixed.Source+"\x00"+dir, d.opts.AllowOther)
	}
	if err == nil && liesWithin(socket.Path, dir) {
		socket.Close()
		return nil, fmt.Errorf("the socket %s lies inside the mount point %s, which would hide it", socket.Path, dir)
	}
	return socket, err
}

// liesWithin reports whether a path leads into dir. It is false if either is empty.
func liesWithin(path, dir string) bool {
	resolved, err := mount.Resolve(path)
	return err == nil && path != "" && linkpath.Within(resolved, dir)
}
