package browse

import (
	"context"
	"os"

	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/wire"
)

// connection is the client's side of a session. It is safe for concurrent use.
type connection struct {
	conn   *fdconn.Conn
	caller *fdconn.Caller
	// buffer is set once something is open.
	buffer    *os.File
	freeSlots chan int
	// jobTurn holds a value while a job runs, since a session has only one.
	jobTurn chan struct{}
}

func connect(ctx context.Context, daemon wire.Client) (*connection, error) {
	conn, err := daemon.Browse(ctx)
	if err != nil {
		return nil, err
	}
	return newConnection(conn), nil
}

func newConnection(conn *fdconn.Conn) *connection {
	c := &connection{conn: conn, caller: fdconn.NewCaller(conn), freeSlots: make(chan int, slots), jobTurn: make(chan struct{}, 1)}
	for slot := range slots {
		c.freeSlots <- slot
	}
	return c
}

func (c *connection) close() {
	c.conn.Close()
	if c.buffer != nil {
		_ = c.buffer.Close()
	}
}

// call waits for the answer however long that takes. result may be nil.
func (c *connection) call(request call, result any) (answer, error) {
	a, files, err := c.exchange(request, result)
	if len(files) > 0 { // only an open has one
		c.buffer = files[0]
	}
	return a, err
}

// exchange is call, but it returns the files that come with the result. The caller
// closes them, even after an error.
func (c *connection) exchange(request call, result any) (a answer, files []*os.File, err error) {
	reply, err := c.caller.Call(request)
	if err != nil {
		return a, nil, wire.Unanswered(err)
	}
	if len(reply.Files) > 1 {
		files, reply.Files = reply.Files[1:], reply.Files[:1]
	}
	defer reply.Close()
	if err := reply.Decode(&a); err != nil {
		return a, files, err
	}
	if len(reply.Files) > 0 {
		return a, files, readResult(reply.Files[0], result)
	}
	return a, files, a.Err()
}

// callOrHangUp is call, but it ends the connection if ctx ends first.
func (c *connection) callOrHangUp(ctx context.Context, request call, result any) (answer, error) {
	stop := context.AfterFunc(ctx, c.conn.Close)
	a, err := c.call(request, result)
	if !stop() {
		err = context.Cause(ctx)
	}
	return a, err
}

// callInBackground is call for a connection that must outlive ctx. It runs finish
// when the daemon has answered, which may be after it has returned. If it returns
// nil, the caller must run finish instead.
func (c *connection) callInBackground(ctx context.Context, request call, finish func()) (answer, error) {
	type outcome struct {
		answer
		err error
	}
	taken := make(chan outcome)
	go func() {
		a, err := c.call(request, nil)
		select {
		case taken <- outcome{a, err}:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		finish()
	}()
	select {
	case got := <-taken:
		return got.answer, got.err
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
}

// bytesOf returns an item of what is open. The daemon computes its bytes.
func (c *connection) bytesOf(wanted item, size int64, local bool) extent.Extent {
	fill := func(ctx context.Context, p []byte, off int64) error {
		for len(p) > 0 {
			n := min(len(p), slotBytes)
			if err := c.read(ctx, wanted, p[:n], off); err != nil {
				return err
			}
			p, off = p[n:], off+int64(n)
		}
		return nil
	}
	if local {
		return extent.Computed(size, fill, nil)
	}
	return extent.Computed(size, fill, func(off, n int64) {
		_ = c.conn.Send(0, call{Op: opWillNeed, Item: wanted, Offset: off, Length: n}) // a read will meet the error again
	})
}

// read keeps its slot until the daemon has answered, even if ctx ends first.
// Otherwise a late write could overwrite the bytes of the slot's next read.
func (c *connection) read(ctx context.Context, wanted item, p []byte, off int64) error {
	var slot int
	select {
	case slot = <-c.freeSlots:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	free := func() { c.freeSlots <- slot }
	if _, err := c.callInBackground(ctx, call{Op: opRead, Item: wanted, Offset: off, Length: int64(len(p)), Slot: slot}, free); err != nil {
		return err
	}
	defer free()
	_, err := c.buffer.ReadAt(p, int64(slot)*slotBytes)
	return err
}

// runJob has the daemon run a verify or a prefetch to its end.
func (c *connection) runJob(ctx context.Context, op string, progress func(n int64)) error {
	select {
	case c.jobTurn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	abandon := func() {
		_, _ = c.call(call{Op: opStop}, nil) // if this fails, the job has ended with the connection
		<-c.jobTurn
	}
	for reported := int64(0); ; {
		a, err := c.callInBackground(ctx, call{Op: op}, abandon)
		if err != nil {
			return err
		}
		if a.Bytes > reported {
			progress(a.Bytes - reported)
			reported = a.Bytes
		}
		if !a.Running {
			<-c.jobTurn
			return nil
		}
	}
}
