package main

import "github.com/spf13/pflag"

// controlFlags configure the socket.
type controlFlags struct{}

func addControlFlags(*pflag.FlagSet) *controlFlags { return new(controlFlags) }

// controlServer is the daemon's socket.
type controlServer struct{ path string }

func startControl(*daemon) (*controlServer, error) { return new(controlServer), nil }

// describe adds the socket's part to the status.
func (c *controlServer) describe(s *status) { s.Socket = c.path }

func (*controlServer) Close() error { return nil }
