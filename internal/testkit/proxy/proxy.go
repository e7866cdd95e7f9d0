// Package proxy stands between a client and a server on loopback, slows or
// breaks their traffic on demand, and counts what passed and what it broke.
//
// Replies are spliced from socket to socket, so that benchmarks can share two
// cores with it.
package proxy

import (
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// Faults says how to treat traffic. The zero value passes it all. A TCP proxy
// takes each connection for one request, whose body is all that the server sends.
type Faults struct {
	// Latency delays each request.
	Latency time.Duration
	// Bandwidth caps each connection's replies, in bytes a second.
	Bandwidth int64

	// RefuseEvery answers every Nth request with 503, or on TCP hangs up.
	RefuseEvery int64
	// CutEvery hangs up in the middle of every Nth reply that has a body.
	CutEvery int64
	// LoseEvery lets every Nth HTTP request take effect, and hangs up on its reply.
	LoseEvery int64
	// Script sees each piece that a TCP client sends, and may change it in place. If it
	// returns true, the client is hung up on when the server answers that piece.
	Script func(piece []byte) (loseReply bool)
	// StallReply holds each request unanswered, and StallBody each reply in its
	// middle, until the next Set or Down, which hangs up on them.
	StallReply, StallBody bool
	// Corrupt changes the byte in the middle of each TCP stream.
	Corrupt bool

	// Middle is where in a TCP stream the faults strike. A body's is half its length.
	Middle int64
	// End, if set, is where each TCP stream is cut after its other faults.
	End int64
	// Only, if set, picks the HTTP requests that may fail.
	Only func(*http.Request) bool
}

// Counts are totals since the proxy started, or since Reset.
type Counts struct {
	Requests int64
	// ObjectRequests and ObjectBytes count GETs of objects and the bytes passed
	// on from them, or on TCP all that the server sent.
	ObjectRequests, ObjectBytes int64
	// The faults injected.
	Refused, Cut, Lost, Stalled, Corrupted int64
	// Unreachable counts the clients for whom the server was down.
	Unreachable int64
}

// Plus returns the totals of two proxies.
func (c Counts) Plus(d Counts) Counts {
	return Counts{
		c.Requests + d.Requests, c.ObjectRequests + d.ObjectRequests, c.ObjectBytes + d.ObjectBytes,
		c.Refused + d.Refused, c.Cut + d.Cut, c.Lost + d.Lost, c.Stalled + d.Stalled, c.Corrupted + d.Corrupted,
		c.Unreachable + d.Unreachable,
	}
}

// Proxy is safe for concurrent use, and stops when its test ends.
type Proxy struct {
	t              testing.TB
	addr, upstream string
	serve          func(client, server *net.TCPConn)

	mu       sync.Mutex
	faults   Faults
	changed  chan struct{} // closed when faults is replaced
	counts   Counts
	uploaded time.Time
	turns    struct{ refuse, cut, lose int64 }
	listener net.Listener // nil while down
	clients  map[net.Conn]net.Conn
}

// HTTP starts a proxy for the S3 server at upstream, a host and port.
func HTTP(t testing.TB, upstream string) *Proxy {
	p := newProxy(t, "127.0.0.1:0", upstream)
	p.serve = p.serveHTTP
	p.Up()
	return p
}

// TCP starts a proxy for any protocol. It listens on addr, whose port may be 0.
func TCP(t testing.TB, addr, upstream string) *Proxy {
	p := newProxy(t, addr, upstream)
	p.serve = p.serveTCP
	p.Up()
	return p
}

func newProxy(t testing.TB, addr, upstream string) *Proxy {
	p := &Proxy{t: t, addr: addr, upstream: upstream, changed: make(chan struct{}), clients: map[net.Conn]net.Conn{}}
	t.Cleanup(p.Down)
	return p
}

// Addr is the proxy's host and port.
func (p *Proxy) Addr() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.addr
}

// URL is an HTTP proxy's endpoint.
func (p *Proxy) URL() string { return "http://" + p.Addr() }

// Set replaces the faults.
func (p *Proxy) Set(faults Faults) {
	p.locked(func() {
		p.faults, p.turns.refuse, p.turns.cut, p.turns.lose = faults, 0, 0, 0
		p.releaseStalls()
	})
}

func (p *Proxy) releaseStalls() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// Counts returns the totals so far.
func (p *Proxy) Counts() (counts Counts) {
	p.locked(func() { counts = p.counts })
	return counts
}

// LastUpload returns when the server last took a whole MiB of one request.
func (p *Proxy) LastUpload() (at time.Time) {
	p.locked(func() { at = p.uploaded })
	return at
}

// Reset zeroes the counts.
func (p *Proxy) Reset() { p.locked(func() { p.counts = Counts{} }) }

// Down hangs up on all clients, and refuses new ones until Up.
func (p *Proxy) Down() {
	p.locked(func() {
		if p.listener != nil {
			p.listener.Close()
			p.listener = nil
		}
		for client, server := range p.clients {
			client.Close()
			server.Close()
		}
		p.releaseStalls()
	})
}

// Up listens again on the same address.
func (p *Proxy) Up() {
	listener, err := net.Listen("tcp", p.Addr())
	testkit.Must(p.t, err)
	p.locked(func() { p.listener, p.addr = listener, listener.Addr().String() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.connect(listener, client)
		}
	}()
}

func (p *Proxy) connect(from net.Listener, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.upstream)
	if err != nil {
		p.add(&p.counts.Unreachable, 1)
		return
	}
	defer server.Close()
	var up bool
	p.locked(func() { up, p.clients[client] = p.listener == from, server })
	defer p.locked(func() { delete(p.clients, client) })
	if up {
		p.serve(client.(*net.TCPConn), server.(*net.TCPConn))
	}
}

func (p *Proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Proxy) add(count *int64, n int64) { p.locked(func() { *count += n }) }

// due takes a turn, and says whether it is an Nth.
func (p *Proxy) due(turn *int64, every int64) (due bool) {
	if every > 0 {
		p.locked(func() { *turn++; due = *turn%every == 0 })
	}
	return due
}
