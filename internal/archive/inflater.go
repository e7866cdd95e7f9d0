package archive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/memo"
	"ndfs/internal/readahead"
)

const (
	// maxStreams lets a few readers, or one whose reads arrive out of order, each
	// go on from where it was.
	maxStreams     = 4
	inflaterBuffer = 256 << 10
)

// Inflater decodes a compressed member. It is safe for concurrent use.
type Inflater struct {
	archive string
	member  *format.Member
	stored  extent.Extent

	checking memo.Group[struct{}]
	mu       sync.Mutex
	// checked is set once the whole member has been inflated, and damage then says
	// what was wrong with it, if anything.
	checked bool
	damage  error
	// idle holds passes that stopped in the middle, in order of their positions.
	idle []*inflation
}

// Inflater returns the decoder of a member that is not stored as it is.
func (m Member) Inflater() *Inflater {
	return &Inflater{archive: m.URL, member: m.Member, stored: m.Stored()}
}

// Fetch writes the n decoded bytes at off to w. When all of the member is asked
// for, its bytes are right only if Fetch returns nil. Before it gives a part, as
// for a cache that has no room, it checks the whole member.
func (z *Inflater) Fetch(ctx context.Context, w io.Writer, off, n int64) error {
	z.mu.Lock()
	checked, damage := z.checked, z.damage
	z.mu.Unlock()
	if damage != nil {
		return damage
	}
	if n == z.member.Size {
		return z.inflateAll(ctx, w)
	}
	if !checked {
		check := func() (struct{}, error) { return struct{}{}, z.check(context.WithoutCancel(ctx)) }
		if _, err := z.checking.Join("", check).Wait(ctx); err != nil {
			return err
		}
	}
	stream := z.streamBefore(off)
	err := stream.copy(ctx, io.Discard, off-stream.decoded)
	if err == nil {
		err = stream.copy(ctx, w, n)
	}
	if err == nil {
		z.keepIdle(stream)
	}
	return err
}

// Measure decodes a member that does not declare its size, and returns that size. It
// fails if the size exceeds limit.
func (z *Inflater) Measure(ctx context.Context, limit int64) (int64, error) {
	stream := z.newInflation()
	stream.input.ctx = ctx
	size, err := io.Copy(io.Discard, io.LimitReader(stream, limit+1))
	if size > limit {
		err = fmt.Errorf("member %q: inflates past %d bytes: %w", z.member.Name, limit, format.ErrCorrupt)
	}
	return size, errkind.WithFileName(z.archive, err)
}

func (z *Inflater) check(ctx context.Context) error { return z.inflateAll(ctx, io.Discard) }

func (z *Inflater) inflateAll(ctx context.Context, w io.Writer) error {
	stream, sum := z.newInflation(), crc32.NewIEEE()
	err := stream.copy(ctx, io.MultiWriter(w, sum), z.member.Size)
	if err == nil {
		err = stream.expectEnd()
	}
	if err == nil {
		err = checkCRC(z.member, sum.Sum32())
	}
	if errkind.IsFormatError(err) {
		err = fmt.Errorf("%s: %w", z.archive, err)
	} else if err != nil {
		return err
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	z.checked, z.damage = true, err
	return err
}

// streamBefore takes the idle stream that is nearest before off, or a new one.
func (z *Inflater) streamBefore(off int64) *inflation {
	z.mu.Lock()
	defer z.mu.Unlock()
	for i, stream := range slices.Backward(z.idle) {
		if stream.decoded <= off {
			z.idle = slices.Delete(z.idle, i, i+1)
			return stream
		}
	}
	return z.newInflation()
}

func (z *Inflater) keepIdle(stream *inflation) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if len(z.idle) == maxStreams {
		z.idle = z.idle[1:]
	}
	z.idle = append(z.idle, stream)
	slices.SortFunc(z.idle, func(a, b *inflation) int { return cmp.Compare(a.decoded, b.decoded) })
}

// inflation is one pass over a member.
type inflation struct {
	member  *format.Member
	input   sequence
	decoder io.Reader
	decoded int64
}

func (z *Inflater) newInflation() *inflation {
	return &inflation{member: z.member, input: sequence{Extent: z.stored, ahead: readahead.NewWindow(z.stored)}}
}

func (s *inflation) copy(ctx context.Context, w io.Writer, n int64) error {
	s.input.ctx = ctx
	_, err := io.CopyN(w, s, n)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("member %q: expected it to inflate to %d bytes, found %d: %w", s.member.Name, s.member.Size, s.decoded, format.ErrCorrupt)
	}
	return err
}

func (s *inflation) expectEnd() error {
	_, err := io.ReadFull(s, make([]byte, 1))
	if err == nil {
		return fmt.Errorf("member %q: inflates past its declared %d bytes: %w", s.member.Name, s.member.Size, format.ErrCorrupt)
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Read reports any error but those of its input as damage to the member.
func (s *inflation) Read(p []byte) (n int, err error) {
	if s.decoder == nil {
		s.input.ahead.Start()
		buffered := bufio.NewReaderSize(&s.input, int(min(inflaterBuffer, s.input.Length)))
		s.decoder, err = newDecoder(s.member, buffered)
	}
	if err == nil {
		n, err = s.decoder.Read(p)
	}
	s.decoded += int64(n)
	switch {
	case s.input.err != nil:
		return n, s.input.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return n, fmt.Errorf("member %q: the compressed bytes are cut short, after %d of %d were inflated: %w", s.member.Name, s.decoded, s.member.Size, format.ErrCorrupt)
	case err != nil && !errors.Is(err, io.EOF):
		return n, fmt.Errorf("member %q: %w: %w", s.member.Name, err, format.ErrCorrupt)
	}
	return n, err
}

// sequence reads an extent in order, under whichever context is current.
type sequence struct {
	extent.Extent
	ahead *readahead.Window
	ctx   context.Context
	off   int64
	err   error
}

func (s *sequence) Read(p []byte) (int, error) {
	n := min(int64(len(p)), s.Length-s.off)
	if n == 0 {
		return 0, io.EOF
	}
	s.ahead.Observe(s.off, n)
	if s.err = cmp.Or(context.Cause(s.ctx), s.ReadFull(s.ctx, p[:n], s.off)); s.err != nil {
		return 0, s.err
	}
	s.off += n
	return int(n), nil
}
