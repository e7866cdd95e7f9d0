package control

import (
	"context"
	"errors"
	"fmt"

	"ndfs/accel"
	"ndfs/internal/fdconn"
)

// Client makes requests of the daemon that listens at a path.
type Client string

// Stage holds the tensors at path on a device until Unstage. With verify, the
// daemon reads the copy back and compares it with the source.
func (c Client) Stage(ctx context.Context, path string, device accel.UUID, verify bool, progress func(Progress)) (Staged, error) {
	done, err := c.ask(ctx, request{Op: opStage, Path: []byte(path), Device: &device, Verify: verify}, progress)
	if err != nil {
		return Staged{}, err
	}
	return done.Staged[0], nil
}

// Unstage frees the copies at or beneath path, on one device or, given nil, on
// all. It returns them as they were.
func (c Client) Unstage(ctx context.Context, path string, device *accel.UUID) ([]Staged, error) {
	done, err := c.ask(ctx, request{Op: opUnstage, Path: []byte(path), Device: device}, nil)
	return done.Staged, err
}

// Status returns what .ndfs/status.json holds in a mount.
func (c Client) Status(ctx context.Context) ([]byte, error) {
	done, err := c.ask(ctx, request{Op: opStatus}, nil)
	return done.Status, err
}

func (c Client) ask(ctx context.Context, r request, progress func(Progress)) (event, error) {
	socket, err := dial(string(c))
	if err != nil {
		return event{}, fmt.Errorf("no ndfs daemon answers at %s: %w", c, err)
	}
	conn := fdconn.New(socket)
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	r.Version = protocolVersion
	_ = conn.Send(0, r) // a daemon that has hung up has said why
	for {
		var e event
		message, err := conn.Receive()
		if err == nil {
			message.Close()
			err = message.Decode(&e)
		}
		switch {
		case ctx.Err() != nil:
			return event{}, context.Cause(ctx)
		case err != nil:
			return event{}, fmt.Errorf("the ndfs daemon ended before it had answered: %w", err)
		case e.Error != "":
			return event{}, errors.New(e.Error)
		case e.Done:
			return e, nil
		case e.Progress != nil && progress != nil:
			progress(*e.Progress)
		}
	}
}
