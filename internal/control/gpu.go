package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

// Stager keeps copies of tensors on GPUs. Package staging has the only one. It is
// an interface so that a Go program which mounts does not link the CUDA code.
type Stager interface {
	// Attach finds or makes a copy that has the tensors. The copy stays on its
	// device, and memory stays open, until release is called.
	Attach(ctx context.Context, r wire.Request, selection *tree.Selection) (listing *wire.Listing, memory *os.File, release func(), err error)
	// Stage makes a copy that stays until Unstage. It stops calling progress when that fails.
	Stage(ctx context.Context, r wire.Request, selection *tree.Selection, progress func(wire.Progress) error) (wire.Staged, error)
	// Unstage frees the copies at or beneath the request's path, and returns them.
	Unstage(r wire.Request) ([]wire.Staged, error)
	// Staged lists the copies on all GPUs, oldest first. The result is never nil.
	Staged() []wire.Staged
	// Close ends the uploads under way. Memory that jobs have mapped stays valid.
	Close()
}

// useGPU answers attach, stage and unstage.
func (s *Server) useGPU(ctx context.Context, session *session) error {
	stager := s.options.Stager
	switch {
	case stager == nil:
		return errkind.Mark(errors.New("a Go program serves this mount, and only the ndfs command can stage tensors on a GPU"), format.ErrUnsupported)
	case !session.isOwner: // a process that can map GPU memory can also write it
		err := fmt.Errorf("only user %d, who runs the daemon, may share GPU memory: ndfs.load makes a private copy", os.Geteuid())
		return errkind.Mark(err, fs.ErrPermission)
	case session.Op == wire.OpUnstage:
		freed, err := stager.Unstage(session.Request)
		if err != nil {
			return err
		}
		return session.send(wire.Event{Done: true, Staged: freed})
	case session.Op == wire.OpStage:
		return s.withSelection(ctx, session, func(selection *tree.Selection) error { return session.stage(ctx, stager, selection) })
	}
	return s.withSelection(ctx, session, func(selection *tree.Selection) error { return session.attach(ctx, stager, selection) })
}

func (s *session) stage(ctx context.Context, stager Stager, selection *tree.Selection) error {
	staged, err := stager.Stage(ctx, s.Request, selection, func(now wire.Progress) error { return s.send(wire.Event{Progress: &now}) })
	if err != nil {
		return err
	}
	return s.send(wire.Event{Done: true, Staged: []wire.Staged{staged}})
}

func (s *session) attach(ctx context.Context, stager Stager, selection *tree.Selection) error {
	listing, memory, release, err := stager.Attach(ctx, s.Request, selection)
	if err != nil {
		return err
	}
	s.release = release
	return s.sendListing(*listing, selection, memory)
}
