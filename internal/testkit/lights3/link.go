package lights3

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Link is the way between the server and its clients.
type Link struct {
	// Latency passes before each reply.
	Latency time.Duration
	// Bandwidth bounds each connection, in bytes a second. Zero is no bound.
	Bandwidth float64
}

// StoreLink is like the way to a real store in the same region.
var StoreLink = Link{Latency: 20 * time.Millisecond, Bandwidth: 80e6}

const (
	// Large steps mean few wake-ups.
	largestStep = 1 << 20
	// A slow link still sends this often.
	stepsPerSecond = 50
)

// send copies from a file's position.
func (l Link) send(ctx context.Context, to io.Writer, file *os.File, length int64, sent func(int64)) {
	_ = l.pace(ctx, length, func(step int64) error { // the client has left
		// Counted first, so that a client never holds bytes that the counts lack.
		sent(step)
		n, err := io.CopyN(to, file, step)
		if err != nil {
			sent(n - step)
		}
		return err
	})
}

// pace moves length bytes in steps. Each is made when its last byte is due, so no byte is early.
func (l Link) pace(ctx context.Context, length int64, move func(step int64) error) error {
	step := int64(largestStep)
	if l.Bandwidth > 0 {
		step = min(step, int64(l.Bandwidth/stepsPerSecond)+1)
	}
	for due := time.Now(); length > 0; length -= step {
		step = min(step, length)
		if l.Bandwidth > 0 {
			due = due.Add(time.Duration(float64(step) / l.Bandwidth * float64(time.Second)))
			// A client that stalls earns no burst.
			if now := time.Now(); due.Before(now) {
				due = now
			}
			if !pause(ctx, time.Until(due)) {
				return ctx.Err()
			}
		}
		if err := move(step); err != nil {
			return err
		}
	}
	return nil
}

// pause reports whether the client is still there after the wait.
func pause(ctx context.Context, wait time.Duration) bool {
	if wait <= 0 {
		return true
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// withoutKernelPacing chooses Reno, which every kernel has. BBR would set a timer for each packet.
func withoutKernelPacing(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // the default only costs more
	})
}
