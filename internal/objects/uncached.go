package objects

import (
	"context"
	"errors"
	"io"

	"ndfs/internal/extent"
	"ndfs/remote"
)

// Uncached returns a remote file as an extent of which each read is one request. It is for
// bytes that the cache would evict before anyone wants them again.
func (s *Store) Uncached(file remote.Info) extent.Extent {
	fetch := s.fetcher(file)
	return extent.Computed(file.Size, func(ctx context.Context, p []byte, off int64) error {
		room := destination(p)
		if err := fetch(ctx, &room, off, int64(len(p))); err != nil || len(room) == 0 {
			return err
		}
		return io.ErrUnexpectedEOF
	}, nil)
}

// destination is the part of a buffer that is still to be filled.
type destination []byte

func (d *destination) Write(p []byte) (int, error) {
	n := copy(*d, p)
	if *d = (*d)[n:]; n < len(p) {
		return n, errors.New("fetched more bytes than were asked for")
	}
	return n, nil
}

// ReadFrom lets io.Copy read from the socket into the buffer, with no copy between.
func (d *destination) ReadFrom(body io.Reader) (int64, error) {
	n, err := io.ReadFull(body, *d)
	if *d = (*d)[n:]; err != nil {
		return int64(n), err
	}
	// Only at its end does a reply count as whole.
	var more [1]byte
	if extra, err := io.ReadFull(body, more[:]); extra > 0 || !errors.Is(err, io.EOF) {
		_, tooLong := d.Write(more[:extra])
		return int64(n), errors.Join(err, tooLong)
	}
	return int64(n), nil
}
