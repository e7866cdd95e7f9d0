package proxy

import (
	"io"
	"net"
	"time"
)

// exchange is one request, under the faults that were set when it came.
type exchange struct {
	Faults
	proxy          *Proxy
	client, server *net.TCPConn
	changed        <-chan struct{}
	object         bool

	start time.Time // of the body
	sent  int64
}

func (p *Proxy) begin(client, server *net.TCPConn, object bool) *exchange {
	x := &exchange{proxy: p, client: client, server: server, object: object}
	p.locked(func() {
		x.Faults, x.changed = p.faults, p.changed
		p.counts.Requests++
		if object {
			p.counts.ObjectRequests++
		}
	})
	time.Sleep(x.Latency)
	return x
}

// stall lets go of the server first: MinIO holds up writes to a key while it is being read.
func (x *exchange) stall() {
	x.server.Close()
	x.proxy.add(&x.proxy.counts.Stalled, 1)
	<-x.changed
}

// breakBody injects the fault, if any, that is due in the middle of a body.
func (x *exchange) breakBody() bool {
	switch {
	case x.StallBody:
		x.stall()
	case x.proxy.due(&x.proxy.turns.cut, x.CutEvery):
		x.proxy.add(&x.proxy.counts.Cut, 1)
	default:
		return false
	}
	return true
}

// upload passes a request on to the server, and notes each whole MiB of it.
type upload struct {
	*exchange
	passed int
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.server.Write(p)
	if u.passed += n; u.passed >= 1<<20 {
		u.passed = 0
		u.proxy.locked(func() { u.proxy.uploaded = time.Now() })
	}
	return n, err
}

// burst is how much is sent between looks at the clock.
const burst = 256 << 10

// relay sends n bytes of a body, no sooner than the bandwidth allows.
func (x *exchange) relay(from io.Reader, n int64) error {
	if x.start.IsZero() {
		x.start = time.Now()
	}
	for n > 0 {
		size := min(n, burst)
		if x.Bandwidth > 0 {
			time.Sleep(time.Until(x.start.Add(time.Duration(float64(x.sent+size) / float64(x.Bandwidth) * float64(time.Second)))))
		}
		// Counted first, so that a client never holds bytes that Counts lacks.
		x.count(size)
		sent, err := io.CopyN(x.client, from, size)
		if x.count(sent - size); err != nil {
			return err
		}
		x.sent, n = x.sent+sent, n-sent
	}
	return nil
}

func (x *exchange) count(bytes int64) {
	if x.object && bytes != 0 {
		x.proxy.add(&x.proxy.counts.ObjectBytes, bytes)
	}
}
