package control

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/tree"
	"ndfs/internal/wire"
)

const (
	// batchBytes is about how much one answer holds. The client asks again for the rest.
	batchBytes = 64 << 20
	// placesAtOnce is how many records one message tells of.
	placesAtOnce = 16
	// pieceBytes is how much of a long record is borrowed at a time.
	pieceBytes = 8 << 20
)

// serveRecords answers one wire.Wanted after another, until the client leaves.
func (s *Server) serveRecords(ctx context.Context, session *session) error {
	_, node, err := s.find(ctx, session)
	if err != nil {
		return err
	}
	dataset, err := tree.OpenDataset(ctx, node)
	if err != nil {
		return err
	}
	defer dataset.Close()
	// The same pages serve every batch, which is much faster than new ones.
	fd, err := unix.MemfdCreate("ndfs", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	buffer := os.NewFile(uintptr(fd), "a memfd")
	defer buffer.Close()
	var pins extent.Pins
	defer pins.Close()

	files := []*os.File{buffer}
	if local := dataset.LocalFile(ctx, &pins); local != nil {
		files = append(files, local)
	}
	event := wire.Event{Records: &wire.Records{
		Version: dataset.Version, Count: dataset.Len, Size: dataset.File.Size, Modified: dataset.File.ModTime.UnixNano(),
	}}
	for {
		reply, err := session.caller.Call(event, files...)
		if err = orClientLeft(err); errors.Is(err, errClientLeft) {
			return nil
		} else if err != nil {
			return err
		}
		reply.Close()
		var wanted wire.Wanted
		if err := reply.Decode(&wanted); err != nil {
			return errkind.Mark(err, fs.ErrInvalid)
		}
		event, files = wire.Event{}, nil
		if event.Places, err = session.fillBuffer(ctx, buffer, dataset, wanted); err != nil {
			return err
		}
	}
}

// fillBuffer writes what is wanted. It tells the client of most of that as it goes, so that the
// client copies while the rest arrives, and returns the places that it has not told.
func (s *session) fillBuffer(ctx context.Context, buffer *os.File, dataset *tree.Dataset, wanted wire.Wanted) (untold [][3]int64, err error) {
	var (
		used atomic.Int64
		mu   sync.Mutex // guards untold
	)
	write := func(i int, data extent.Extent) error {
		start := used.Add(data.Length) - data.Length
		if err := copyTo(ctx, io.NewOffsetWriter(buffer, start), data); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if untold = append(untold, [3]int64{int64(i), start, data.Length}); len(untold) < placesAtOnce {
			return nil
		}
		event := wire.Event{Places: untold}
		untold = nil
		return s.send(event)
	}
	switch wanted.Table {
	case wire.TableKeys:
		err = write(0, dataset.Keys())
	case wire.TableOffsets:
		err = write(0, dataset.Offsets())
	default:
		err = dataset.Read(ctx, wanted.Positions, func() bool { return used.Load() < batchBytes }, write)
	}
	return untold, err
}

func copyTo(ctx context.Context, w io.Writer, data extent.Extent) (err error) {
	for off := int64(0); off < data.Length && err == nil; off += pieceBytes {
		err = data.Visit(ctx, off, min(pieceBytes, data.Length-off), func(piece []byte) error {
			_, err := w.Write(piece)
			return err
		})
	}
	return err
}
