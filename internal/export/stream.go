package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"ndfs/format"
	"ndfs/format/safetensors"
	"ndfs/internal/extent"
	"ndfs/internal/view"
)

// Stream is a safetensors file that arrives through a pipe. Its tensors can be
// read once, in order, and every format keeps that order. Some may be passed over.
type Stream struct {
	Contents

	in    io.Reader
	index *format.Container
	size  int64

	mu  sync.Mutex
	pos int64
}

// ReadStream reads the header.
func ReadStream(in io.Reader) (*Stream, error) {
	header, err := readStreamHeader(in)
	if err != nil {
		return nil, err
	}
	s := &Stream{in: in, pos: int64(len(header)), size: declaredSize(header)}
	if s.index, err = safetensors.Parse(zeroPadded(header), s.size); err != nil {
		return nil, err
	}
	if len(s.index.Skipped) > 0 {
		return nil, fmt.Errorf("tensor %q: %s", s.index.Skipped[0].Name, s.index.Skipped[0].Reason)
	}
	locate := func(span format.Span) extent.Extent {
		return extent.Extent{Source: s, Offset: span.Offset, Length: span.Length}
	}
	s.Contents = Contents{Named: true, Metadata: s.index.Metadata, streamed: true}
	for i := range s.index.Tensors {
		t := &s.index.Tensors[i]
		s.Tensors = append(s.Tensors, Tensor{t.Name, view.Of(t), locate})
	}
	return s, nil
}

// zeroPadded stands in for the whole file, since the parser buffers past the header.
type zeroPadded []byte

func (header zeroPadded) ReadAt(p []byte, off int64) (int, error) {
	clear(p)
	copy(p, header[min(off, int64(len(header))):])
	return len(p), nil
}

// signatureBytes is how much of the header safetensors.Match looks at.
const signatureBytes = 2

// readStreamHeader returns the header with its length. Memory grows only as
// bytes arrive.
func readStreamHeader(in io.Reader) ([]byte, error) {
	header, err := io.ReadAll(io.LimitReader(in, lengthBytes+signatureBytes))
	switch {
	case err != nil:
		return nil, err
	case len(header) == 0:
		return nil, errors.New("the stream is empty")
	case !safetensors.Match(header):
		return nil, fmt.Errorf("expected a safetensors stream, found %q", header)
	}
	length := int64(le.Uint64(header))
	if length > format.MaxHeaderBytes {
		return nil, fmt.Errorf("%d bytes of header, and at most %d are allowed: %w", length, format.MaxHeaderBytes, format.ErrLimit)
	}
	rest, err := io.ReadAll(io.LimitReader(in, length-signatureBytes))
	if missing := length - signatureBytes - int64(len(rest)); err == nil && missing > 0 {
		err = fmt.Errorf("the stream is cut short in its header: at least %d bytes are missing", missing)
	}
	return append(header, rest...), err
}

// declaredSize returns where the last tensor ends, leaving it to the parser to
// find fault with the header.
func declaredSize(header []byte) int64 {
	var entries map[string]struct {
		Offsets [2]int64 `json:"data_offsets"`
	}
	_ = json.Unmarshal(header[lengthBytes:], &entries)
	var end int64
	for _, entry := range entries {
		end = max(end, entry.Offsets[1])
	}
	return int64(len(header)) + min(end, math.MaxInt64/2)
}

// Lend implements extent.Source.
func (s *Stream) Lend(_ context.Context, loan *extent.Loan, off, n int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.skipTo(off); err != nil {
		return err
	}
	got, err := io.ReadFull(s.in, loan.Buffer(n))
	s.pos += int64(got)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return s.cutShort()
	}
	return err
}

// skipTo passes over the bytes before off. The caller holds s.mu.
func (s *Stream) skipTo(off int64) error {
	if off < s.pos {
		return fmt.Errorf("offset %d of the stream is wanted, and it is at %d", off, s.pos)
	}
	skipped, err := io.CopyN(io.Discard, s.in, off-s.pos)
	if s.pos += skipped; errors.Is(err, io.EOF) {
		return s.cutShort()
	}
	return err
}

// WillNeed implements extent.Source.
func (*Stream) WillNeed(_, _ int64) {}

func (s *Stream) cutShort() error {
	cut := slices.IndexFunc(s.index.Tensors, func(t format.Tensor) bool { return t.Data.Offset+t.Data.Length > s.pos })
	return fmt.Errorf("the stream is cut short in tensor %q: %d bytes are missing", s.index.Tensors[cut].Name, s.size-s.pos)
}

// CheckEnd confirms, after the last read, that the stream is whole and that nothing follows.
func (s *Stream) CheckEnd() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.skipTo(s.size); err != nil {
		return err
	}
	switch _, err := io.ReadFull(s.in, make([]byte, 1)); {
	case err == nil:
		return errors.New("the stream goes on after its last tensor")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
