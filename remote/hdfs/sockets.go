package hdfs

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
)

// sockets tracks the connections of one client. The library takes no contexts, so
// the only way to interrupt a call is to close its sockets. The library also does
// not close a socket that has failed. closeAll ends lifetime, which closes them
// all.
type sockets struct {
	lifetime     context.Context
	closeAll     context.CancelFunc
	stalledNodes *stalledNodes

	namenodes, datanodes nodeState
	// waitingFor is the address that is being dialed or read, or nil.
	waitingFor atomic.Pointer[string]
}

// nodeState describes a client's connections to namenodes, or to datanodes.
type nodeState struct {
	dials   atomic.Int64
	address atomic.Pointer[string] // of the last dial
	broken  atomic.Bool            // whether the last read failed
}

func newSockets(stalledNodes *stalledNodes) *sockets {
	s := &sockets{stalledNodes: stalledNodes}
	s.lifetime, s.closeAll = context.WithCancel(context.Background())
	return s
}

func (s *sockets) dialNamenode(_ context.Context, network, address string) (net.Conn, error) {
	return s.dial(&s.namenodes, network, address)
}

func (s *sockets) dialDatanode(_ context.Context, network, address string) (net.Conn, error) {
	return s.dial(&s.datanodes, network, address)
}

func (s *sockets) dial(kind *nodeState, network, address string) (net.Conn, error) {
	kind.dials.Add(1)
	kind.address.Store(&address)
	if s.lifetime.Err() == nil && s.stalledNodes.take(address) {
		return nil, fmt.Errorf("%s did not answer", address)
	}
	defer s.noteWait(&address)()
	conn, err := new(net.Dialer).DialContext(s.lifetime, network, address)
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn, owner: s, kind: kind, address: address, stopCloser: context.AfterFunc(s.lifetime, func() { conn.Close() })}, nil
}

// noteWait records that the client waits for address, until done is called. Of
// overlapping waits it keeps the first, so that a lease renewal in the background
// does not hide a stalled read.
func (s *sockets) noteWait(address *string) (done func()) {
	s.waitingFor.CompareAndSwap(nil, address)
	return func() { s.waitingFor.CompareAndSwap(address, nil) }
}

// noteStall makes the next attempt avoid the node that the client is waiting for.
func (s *sockets) noteStall() {
	if address := s.waitingFor.Load(); address != nil {
		s.stalledNodes.add(*address)
	}
}

type socket struct {
	net.Conn
	owner      *sockets
	kind       *nodeState
	address    string
	stopCloser func() bool
}

func (s *socket) Read(p []byte) (int, error) {
	defer s.owner.noteWait(&s.address)()
	n, err := s.Conn.Read(p)
	s.kind.broken.Store(err != nil)
	return n, err
}

func (s *socket) Close() error {
	s.stopCloser()
	return s.Conn.Close()
}
