package fdconn

import (
	"os"
	"sync"
)

// Caller makes concurrent calls on one connection, and matches each reply to its
// call. Nothing else may receive from that connection.
type Caller struct {
	conn *Conn
	done chan struct{}
	err  error // set before done is closed

	mu      sync.Mutex // guards the rest; never held while sending or receiving
	last    uint32
	waiting map[uint32]chan Message
}

// NewCaller starts a goroutine that receives from conn until either side closes
// it.
func NewCaller(conn *Conn) *Caller {
	c := &Caller{conn: conn, done: make(chan struct{}), waiting: make(map[uint32]chan Message)}
	go c.deliver()
	return c
}

// Done is closed once either side has ended the connection.
func (c *Caller) Done() <-chan struct{} { return c.done }

// Call sends a message and waits for its reply. The caller owns the reply's files.
// The only way to cancel a call is to close the connection.
func (c *Caller) Call(v any, files ...*os.File) (Message, error) {
	reply := make(chan Message)
	c.mu.Lock()
	c.last = max(c.last+1, 1)
	call := c.last
	c.waiting[call] = reply
	c.mu.Unlock()

	if err := c.conn.Send(call, v, files...); err != nil {
		c.conn.Close() // part of a frame may have been sent, so the stream is unusable
	}
	select {
	case message := <-reply:
		return message, nil
	case <-c.done:
		return Message{}, c.err
	}
}

func (c *Caller) deliver() {
	defer close(c.done)
	defer c.conn.Close()
	for {
		var message Message
		if message, c.err = c.conn.Receive(); c.err != nil {
			return
		}
		c.mu.Lock()
		reply := c.waiting[message.Call]
		delete(c.waiting, message.Call)
		c.mu.Unlock()
		if reply == nil {
			message.Close()
			continue
		}
		reply <- message
	}
}
