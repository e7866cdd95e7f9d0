package hdfs

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// sockets are the connections of one client. The library takes no contexts and
// forgets the sockets that fail it, so closing them is how a call is ended.
type sockets struct {
	life    context.Context
	sever   context.CancelFunc
	shunned *shunned

	namenodes, datanodes traffic
	// awaited is the address being dialed or read, if any is.
	awaited atomic.Pointer[string]
}

// traffic is what has passed between a client and one kind of node.
type traffic struct {
	dials   atomic.Int64
	address atomic.Pointer[string] // of the last dial
	broken  atomic.Bool            // whether the last read failed
}

func newSockets(shunned *shunned) *sockets {
	s := &sockets{shunned: shunned}
	s.life, s.sever = context.WithCancel(context.Background())
	return s
}

func (s *sockets) dialNamenode(_ context.Context, network, address string) (net.Conn, error) {
	return s.dial(&s.namenodes, network, address)
}

func (s *sockets) dialDatanode(_ context.Context, network, address string) (net.Conn, error) {
	return s.dial(&s.datanodes, network, address)
}

func (s *sockets) dial(kind *traffic, network, address string) (net.Conn, error) {
	kind.dials.Add(1)
	kind.address.Store(&address)
	if s.life.Err() == nil && s.shunned.take(address) {
		return nil, fmt.Errorf("%s did not answer", address)
	}
	defer s.await(&address)()
	conn, err := new(net.Dialer).DialContext(s.life, network, address)
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn, owner: s, kind: kind, address: address, forget: context.AfterFunc(s.life, func() { conn.Close() })}, nil
}

// await keeps the first of overlapping waits, so that a lease's renewal hides no stall.
func (s *sockets) await(address *string) (done func()) {
	s.awaited.CompareAndSwap(nil, address)
	return func() { s.awaited.CompareAndSwap(address, nil) }
}

// stalled sends the next attempt to another server than the one that is silent.
func (s *sockets) stalled() {
	if address := s.awaited.Load(); address != nil {
		s.shunned.add(*address)
	}
}

type socket struct {
	net.Conn
	owner   *sockets
	kind    *traffic
	address string
	forget  func() bool
}

func (s *socket) Read(p []byte) (int, error) {
	defer s.owner.await(&s.address)()
	n, err := s.Conn.Read(p)
	s.kind.broken.Store(err != nil)
	return n, err
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

// shunned fails one dial of an address for each stall there. The library then
// tries the next replica or namenode, and a sole one loses a single attempt.
type shunned struct {
	mu    sync.Mutex
	turns map[string]int
}

func (s *shunned) add(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns[address]++
}

func (s *shunned) take(address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns[address] == 0 {
		return false
	}
	s.turns[address]--
	return true
}
