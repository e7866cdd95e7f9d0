package control

import (
	"errors"
	"io"
	"net"
	"syscall"

	"ndfs/internal/fdconn"
)

// Inherited is a Listener without an address: one end of a socket pair, over which the
// holders of the other end pass one socket for each connection. Nobody else can reach
// it, and it leaves no file behind.
type Inherited struct {
	conn   *fdconn.Conn
	hungUp chan struct{}
}

// Inherit takes over conn.
func Inherit(conn *fdconn.Conn) *Inherited { return &Inherited{conn, make(chan struct{})} }

// HungUp is closed once a Server has accepted the last connection that can come.
func (l *Inherited) HungUp() <-chan struct{} { return l.hungUp }

// Close stops listening.
func (l *Inherited) Close() { l.conn.Close() }

func (l *Inherited) retire()        { l.Close() }
func (l *Inherited) isPublic() bool { return false }

func (l *Inherited) accept() (*net.UnixConn, error) {
	message, err := l.conn.Receive()
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed) {
		close(l.hungUp)
		return nil, net.ErrClosed
	} else if err != nil {
		return nil, err
	}
	defer message.Close()
	if len(message.Files) != 1 {
		return nil, errors.New("a message did not hold one socket")
	}
	return fdconn.Socket(message.Files[0])
}
