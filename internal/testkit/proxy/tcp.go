package proxy

import (
	"cmp"
	"io"
	"math"
	"net"
	"sync/atomic"
)

func (p *Proxy) serveTCP(client, server *net.TCPConn) {
	x := p.begin(client, server, true)
	if x.StallReply {
		x.stall()
		return
	}
	if p.due(&p.turns.refuse, x.RefuseEvery) {
		p.add(&p.counts.Refused, 1)
		return
	}
	if x.Script != nil {
		x.relayScripted()
		return
	}
	go func() {
		_, _ = io.Copy(&upload{exchange: x}, client) // however it ends, the client is done
		server.Close()
	}()
	if x.relay(server, x.Middle) != nil || x.breakBody() {
		return
	}
	if x.Corrupt {
		var b [1]byte
		if _, err := io.ReadFull(server, b[:]); err != nil {
			return
		}
		p.add(&p.counts.Corrupted, 1)
		if _, err := client.Write([]byte{^b[0]}); err != nil {
			return
		}
	}
	if x.relay(server, cmp.Or(x.End, math.MaxInt64)-x.sent) == nil {
		p.add(&p.counts.Cut, 1)
	}
}

func (x *exchange) relayScripted() {
	var doomed atomic.Bool
	go func() {
		pass(x.server, x.client, func(request []byte) bool {
			if x.Script(request) {
				doomed.Store(true)
			}
			return true
		})
		x.server.Close()
	}()
	pass(x.client, x.server, func([]byte) bool { return !doomed.Load() })
	if doomed.Load() {
		x.proxy.add(&x.proxy.counts.Lost, 1)
	}
}

// pass copies pieces until one side ends, or allow refuses one.
func pass(to io.Writer, from io.Reader, allow func([]byte) bool) {
	piece := make([]byte, 64<<10)
	for {
		n, err := from.Read(piece)
		if err != nil || !allow(piece[:n]) {
			return
		}
		if _, err := to.Write(piece[:n]); err != nil {
			return
		}
	}
}
