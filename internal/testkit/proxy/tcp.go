package proxy

import (
	"cmp"
	"io"
	"math"
	"net"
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
	go func() {
		_, _ = io.Copy(server, client) // however it ends, the client is done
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
