package catalog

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

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"ndfs/format"
	"ndfs/internal/extent"
)

const (
	// maxStreams lets a few readers, or one whose reads arrive out of order, each
	// go on from where it was.
	maxStreams     = 4
	inflaterBuffer = 256 << 10
)

// inflater decodes a compressed member for the cache. When the cache has no
// room it is asked for pieces, and checks the whole member before the first.
type inflater struct {
	archive string
	member  *format.Member
	stored  extent.Extent

	checking flights[struct{}]
	mu       sync.Mutex
	checked  bool
	verdict  error
	resting  []*inflation
}

func (z *inflater) fetch(ctx context.Context, w io.Writer, off, n int64) error {
	z.mu.Lock()
	checked, verdict := z.checked, z.verdict
	z.mu.Unlock()
	if verdict != nil {
		return verdict
	}
	if n == z.member.Size {
		return z.inflateAll(ctx, w)
	}
	if !checked {
		check := func() (struct{}, error) { return struct{}{}, z.check(context.WithoutCancel(ctx)) }
		if _, err := z.checking.join("", check).wait(ctx); err != nil {
			return err
		}
	}
	stream := z.streamBefore(off)
	err := stream.copy(ctx, io.Discard, off-stream.decoded)
	if err == nil {
		err = stream.copy(ctx, w, n)
	}
	if err == nil {
		z.rest(stream)
	}
	return err
}

func (z *inflater) check(ctx context.Context) error { return z.inflateAll(ctx, io.Discard) }

func (z *inflater) inflateAll(ctx context.Context, w io.Writer) error {
	stream, sum := z.newInflation(), crc32.NewIEEE()
	err := stream.copy(ctx, io.MultiWriter(w, sum), z.member.Size)
	if err == nil {
		err = stream.expectEnd()
	}
	if err == nil {
		err = checkCRC(z.member, sum.Sum32())
	}
	if isVerdict(err) {
		err = fmt.Errorf("%s: %w", z.archive, err)
	} else if err != nil {
		return err
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	z.checked, z.verdict = true, err
	return err
}

func checkCRC(member *format.Member, found uint32) error {
	if member.HasCRC32 && found != member.CRC32 {
		return fmt.Errorf("member %q: expected CRC-32 %08x, found %08x: %w", member.Name, member.CRC32, found, format.ErrCorrupt)
	}
	return nil
}

// streamBefore takes the resting stream that is nearest before off, or a new one.
func (z *inflater) streamBefore(off int64) *inflation {
	z.mu.Lock()
	defer z.mu.Unlock()
	for i, stream := range slices.Backward(z.resting) {
		if stream.decoded <= off {
			z.resting = slices.Delete(z.resting, i, i+1)
			return stream
		}
	}
	return z.newInflation()
}

func (z *inflater) rest(stream *inflation) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if len(z.resting) == maxStreams {
		z.resting = z.resting[1:]
	}
	z.resting = append(z.resting, stream)
	slices.SortFunc(z.resting, func(a, b *inflation) int { return cmp.Compare(a.decoded, b.decoded) })
}

// inflation is one pass over a member.
type inflation struct {
	member  *format.Member
	input   sequence
	decoder io.Reader
	decoded int64
}

func (z *inflater) newInflation() *inflation {
	return &inflation{member: z.member, input: sequence{Extent: z.stored, ahead: extent.NewReadahead(z.stored)}}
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

// Read blames the member for whatever its input did not cause.
func (s *inflation) Read(p []byte) (n int, err error) {
	if s.decoder == nil {
		s.input.ahead.Start()
		buffered := bufio.NewReaderSize(&s.input, int(min(inflaterBuffer, s.input.Length)))
		if s.member.Codec == format.Gzip {
			s.decoder, err = gzip.NewReader(buffered)
		} else {
			s.decoder = flate.NewReader(buffered)
		}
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
	ahead *extent.Readahead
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
