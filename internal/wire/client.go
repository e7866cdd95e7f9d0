package wire

import (
	"context"
	"fmt"

	"ndfs/internal/fdconn"
)

// Client sends requests to the daemon whose socket has this path.
type Client string

// Stage keeps the tensors at path on a device until Unstage. With verify, the
// daemon reads the copy back and compares it with the source.
func (c Client) Stage(ctx context.Context, path, device string, verify bool, progress func(Progress)) (Staged, error) {
	done, err := c.ask(ctx, Request{Op: OpStage, Path: []byte(path), Device: device, Verify: verify}, progress)
	if err != nil {
		return Staged{}, err
	}
	return done.Staged[0], nil
}

// Unstage frees the copies at or beneath path, on one device, or on all if device
// is empty. It returns their state from just before.
func (c Client) Unstage(ctx context.Context, path, device string) ([]Staged, error) {
	done, err := c.ask(ctx, Request{Op: OpUnstage, Path: []byte(path), Device: device}, nil)
	return done.Staged, err
}

// Status returns the text of .ndfs/status.json.
func (c Client) Status(ctx context.Context) ([]byte, error) {
	done, err := c.ask(ctx, Request{Op: OpStatus}, nil)
	return done.Status, err
}

// Browse returns a connection for the calls of package browse. The caller closes it.
func (c Client) Browse(ctx context.Context) (*fdconn.Conn, error) {
	conn, err := c.send(Request{Op: OpBrowse})
	if err != nil {
		return nil, err
	}
	if _, err := awaitDone(ctx, conn, nil); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// ask sends a request, and returns its last event.
func (c Client) ask(ctx context.Context, r Request, progress func(Progress)) (Event, error) {
	conn, err := c.send(r)
	if err != nil {
		return Event{}, err
	}
	defer conn.Close()
	return awaitDone(ctx, conn, progress)
}

func (c Client) send(r Request) (*fdconn.Conn, error) {
	socket, err := Dial(string(c))
	if err != nil {
		return nil, fmt.Errorf("no ndfs daemon answers at %s: %w", c, err)
	}
	conn := fdconn.New(socket)
	r.Version = Version
	_ = conn.Send(0, r) // if the daemon has refused the connection, its reason is still there to read
	return conn, nil
}

// awaitDone closes conn if ctx ends first.
func awaitDone(ctx context.Context, conn *fdconn.Conn, progress func(Progress)) (Event, error) {
	defer context.AfterFunc(ctx, conn.Close)()
	for {
		var event Event
		message, err := conn.Receive()
		if err == nil {
			message.Close()
			err = message.Decode(&event)
		}
		switch {
		case ctx.Err() != nil:
			return Event{}, context.Cause(ctx)
		case err != nil:
			return Event{}, Unanswered(err)
		case event.Message != "":
			return Event{}, event.Err()
		case event.Done:
			return event, nil
		case event.Progress != nil && progress != nil:
			progress(*event.Progress)
		}
	}
}

// Unanswered explains the failure to receive from a daemon. It does not wrap the
// cause, which is often io.EOF, so that no reader takes it for the end of a file.
func Unanswered(cause error) error {
	return fmt.Errorf("the ndfs daemon ended before it had answered: %s", cause.Error())
}
