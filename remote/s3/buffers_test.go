package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"ndfs/internal/testkit"
)

// fill returns a part of size bytes, or nil if it would have to wait.
func fill(t *testing.T, b *buffers, size int) *part {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	p := &part{size: size}
	for len(p.chunks)*chunkSize < size {
		c, err := b.take(ctx, false)
		if err != nil {
			b.release(p)
			return nil
		}
		p.chunks = append(p.chunks, c)
	}
	return p
}

func TestWritersShareOneBound(t *testing.T) {
	for name, tc := range map[string]struct{ idle, size, sent int }{
		"alone":             {0, minPartSize, 20},
		"beside 7 writers":  {7, minPartSize, 13},
		"beside 40 writers": {40, minPartSize, 10},
		"huge parts":        {0, 2 * partMemory, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBuffers()
			var parts []*part
			for range tc.idle {
				parts = append(parts, fill(t, b, minPartSize))
			}
			for p := fill(t, b, tc.size); p != nil; p = fill(t, b, tc.size) {
				b.markSending(p)
				parts = append(parts, p)
			}
			if sent := len(parts) - tc.idle; sent != tc.sent {
				t.Errorf("%s: %d parts are sent at once, want %d", name, sent, tc.sent)
			}
			time.AfterFunc(time.Millisecond, func() { b.release(parts[tc.idle]) })
			next := fill(t, b, tc.size)
			if next == nil {
				t.Fatalf("%s: a part was sent, and the writer still waits", name)
			}
			for _, p := range append(parts, next) {
				b.release(p)
			}
			b.mu.Lock()
			if kept := len(b.free) * chunkSize; kept > partMemory || b.usedBytes+b.sendingBytes+b.sendingParts != 0 {
				t.Errorf("%s: %d bytes are kept, and %d in use", name, kept, b.usedBytes)
			}
			b.mu.Unlock()
			time.Sleep(2 * chunkLife)
			b.mu.Lock()
			defer b.mu.Unlock()
			if len(b.free) > 0 {
				t.Errorf("%s: %d chunks outlive their use", name, len(b.free))
			}
		})
	}
}

func TestAReleasedPartCannotBeRead(t *testing.T) {
	b := newBuffers()
	p := fill(t, b, chunkSize+1)
	body := p.body()
	_, err := io.CopyN(io.Discard, body, chunkSize)
	testkit.Must(t, err)
	b.release(p)
	if _, err := io.ReadAll(body); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
