package fdconn

import (
	"os"
	"sync"
)

// Caller makes calls side by side on one connection, and does all its receiving.
type Caller struct {
	conn *Conn
	done chan struct{}
	err  error // set before done is closed

	mu      sync.Mutex
	last    uint32
	waiting map[uint32]chan Message
}

// NewCaller receives from conn until that ends.
func NewCaller(conn *Conn) *Caller {
	c := &Caller{conn: conn, done: make(chan struct{}), waiting: make(map[uint32]chan Message)}
	go c.deliver()
	return c
}

// Done is closed once either side has ended the connection.
func (c *Caller) Done() <-chan struct{} { return c.done }

// Call sends a message and waits for its reply. To give up, close the connection.
func (c *Caller) Call(v any, files ...*os.File) (Message, error) {
	reply := make(chan Message)
	c.mu.Lock()
	c.last = max(c.last+1, 1)
	call := c.last
	c.waiting[call] = reply
	c.mu.Unlock()

	if err := c.conn.Send(call, v, files...); err != nil {
		c.conn.Close() // half a frame may have gone out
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
