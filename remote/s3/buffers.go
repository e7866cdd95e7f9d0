package s3

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// chunkSize makes most parts one chunk.
	chunkSize = minPartSize
	hugePage  = 2 << 20
	// partMemory bounds the parts that all writers of a store are filling and sending.
	// With the rest of `ndfs save`, it must stay under 128 MiB.
	partMemory = 100 << 20
	// chunkLife is how long unused chunks are kept after the last part was sent.
	chunkLife = 5 * time.Second
)

// chunk is memory outside Go's heap, which the collector would let grow to twice
// the bound.
type chunk struct{ data, mapping []byte }

// newChunk maps more than it needs, since a huge page must be aligned. The rest is
// never touched.
func newChunk(huge bool) (chunk, error) {
	mapping, err := unix.Mmap(-1, 0, chunkSize+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return chunk{}, fmt.Errorf("memory for a part: %w", err)
	}
	data := mapping[-uintptr(unsafe.Pointer(&mapping[0]))%hugePage:][:chunkSize]
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(data, advice) // it only affects speed and size
	return chunk{data, mapping}, nil
}

// buffers shares memory among the writers of a store.
//
// A part cannot be sent before it is full, so an idle writer keeps its chunks for as
// long as it likes. Writers therefore wait only for parts that are being sent, and
// may always send half of partMemory, or two parts. The bound is exceeded only when
// unfilled parts take more than the other half.
type buffers struct {
	turn  chan struct{} // held to take a chunk, so that writers are served in order
	freed chan struct{} // wakes the holder of turn

	mu                         sync.Mutex // guards the rest
	free                       []chunk
	usedBytes                  int
	sendingBytes, sendingParts int
	expiry                     *time.Timer
}

func newBuffers() *buffers {
	b := &buffers{turn: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
	b.expiry = time.AfterFunc(chunkLife, func() { b.trim(0) })
	return b
}

// take waits for a chunk. Huge pages save most page faults, but take 2 MiB even for
// one byte.
func (b *buffers) take(ctx context.Context, huge bool) (chunk, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return chunk{}, context.Cause(ctx)
	}
	b.mu.Lock()
	for b.usedBytes+chunkSize > partMemory && b.sendingBytes >= partMemory/2 && b.sendingParts >= 2 {
		b.mu.Unlock()
		select {
		case <-b.freed:
		case <-ctx.Done():
			return chunk{}, context.Cause(ctx)
		}
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	if len(b.free) == 0 {
		c, err := newChunk(huge)
		if err != nil {
			return chunk{}, err
		}
		b.free = append(b.free, c)
	}
	c := b.free[len(b.free)-1]
	b.free = b.free[:len(b.free)-1]
	b.usedBytes += chunkSize
	return c, nil
}

// markSending notes that a part will be released without its writer's help.
func (b *buffers) markSending(p *part) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p.sending = true
	b.sendingBytes += len(p.chunks) * chunkSize
	b.sendingParts++
}

// release takes a part's chunks back. Releasing a part again does nothing.
func (b *buffers) release(p *part) {
	p.mu.Lock()
	chunks, sending := p.chunks, p.sending
	p.chunks, p.sending = nil, false
	p.mu.Unlock()

	b.mu.Lock()
	b.free = append(b.free, chunks...)
	b.usedBytes -= len(chunks) * chunkSize
	if sending {
		b.sendingBytes -= len(chunks) * chunkSize
		b.sendingParts--
	}
	b.expiry.Reset(chunkLife)
	b.mu.Unlock()
	b.trim(partMemory)
	select {
	case b.freed <- struct{}{}:
	default:
	}
}

// trim unmaps free chunks, until all chunks together fit in limit.
func (b *buffers) trim(limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for last := len(b.free) - 1; last >= 0 && b.usedBytes+len(b.free)*chunkSize > limit; last-- {
		_ = unix.Munmap(b.free[last].mapping) // fails only for what is no mapping
		b.free = b.free[:last]
	}
}

// part is the body of one request.
type part struct {
	// mu keeps release from taking the chunks during a ReadAt. An HTTP transport may
	// still be reading a body after its request has failed.
	mu      sync.RWMutex
	chunks  []chunk
	size    int
	sending bool
}

// room returns the unused end of the last chunk.
func (p *part) room() []byte {
	if p.size == len(p.chunks)*chunkSize {
		return nil
	}
	return p.chunks[p.size/chunkSize].data[p.size%chunkSize:]
}

func (p *part) body() *io.SectionReader { return io.NewSectionReader(p, 0, int64(p.size)) }

// ReadAt relies on body to keep it within the part.
func (p *part) ReadAt(into []byte, off int64) (n int, _ error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.chunks == nil {
		return 0, fs.ErrClosed
	}
	for at := int(off); n < len(into); at = int(off) + n {
		n += copy(into[n:], p.chunks[at/chunkSize].data[at%chunkSize:])
	}
	return n, nil
}
