package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ndfs/accel"
	"ndfs/internal/control"
	"ndfs/internal/linkpath"
	"ndfs/internal/mount"
	"ndfs/internal/staging"
	"ndfs/internal/wire"
)

const helperCommand = "cuda-helper"

func init() { register(newHelperCommand) }

func newHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    helperCommand,
		Short:  "Run the CUDA driver for the daemon that started this process",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return accel.RunHelper() },
	}
}

// controlFlags configure the socket.
type controlFlags struct {
	socket       string
	deviceMemory byteSize
}

func addControlFlags(flags *pflag.FlagSet) *controlFlags {
	f := new(controlFlags)
	flags.StringVar(&f.socket, "socket", "", "answer jobs at the Unix socket `FILE` (default for a mount: one in the user's runtime folder)")
	flags.Var(&f.deviceMemory, "device-memory", "bound staged tensors to `SIZE` on each GPU (default: half its memory)")
	return f
}

// controlServer is the daemon's socket. It is empty for a mount that could not have one.
type controlServer struct {
	path   string
	server *control.Server
}

// startControl opens the socket, where connections wait until serve.
func startControl(d *daemon) (*controlServer, error) {
	socket, err := openSocket(d)
	if err != nil && d.flags.control.socket == "" {
		d.log.Warn("there is no socket, so jobs will copy tensors through the mount", "error", err)
		return new(controlServer), nil
	} else if err != nil {
		return nil, err
	}
	stager := staging.New(accel.Options{HelperArgs: []string{helperCommand}, Budget: int64(d.flags.control.deviceMemory)})
	server := control.NewServer(socket, control.Options{
		Tree: d.tree, Status: d.statusJSON, Log: d.log, Observe: d.metrics.Observe,
		Stager: stager,
	})
	d.metrics.Gauge("staged_bytes", "GPU memory that staged tensors take, on all devices.", func() (total int64) {
		for _, staged := range server.Staged() {
			total += staged.Bytes
		}
		return total
	})
	return &controlServer{socket.Path, server}, nil
}

func openSocket(d *daemon) (socket *control.Socket, err error) {
	dir := d.facts.MountPoint
	if path := d.flags.control.socket; path != "" {
		socket, err = control.Listen(path, d.flags.allowOther)
	} else {
		socket, err = control.ListenDefault(d.facts.Source+"\x00"+dir, d.flags.allowOther)
	}
	if err != nil || dir == "" {
		return socket, err
	}
	if resolved, err := mount.Resolve(socket.Path); err == nil && linkpath.Within(resolved, dir) {
		socket.Close()
		return nil, fmt.Errorf("the socket %s lies inside the mount point %s, which would hide it", socket.Path, dir)
	}
	return socket, nil
}

// serve starts answering, once the daemon is complete.
func (c *controlServer) serve() {
	if c.server != nil {
		c.server.Start()
	}
}

// describe adds the socket's part to the status.
func (c *controlServer) describe(s *status) {
	s.Socket, s.Staged = c.path, []wire.Staged{}
	if c.server != nil {
		s.Staged = c.server.Staged()
	}
}

func (c *controlServer) Close() error {
	if c.server != nil {
		c.server.Close()
	}
	return nil
}
