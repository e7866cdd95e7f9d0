package cache

import (
	"errors"
	"fmt"
	"io"
	"time"
)

// failureMemory is how long reads fail at once after a fetch has. The kernel
// repeats a failed readahead immediately, which would double every timeout.
const failureMemory = 250 * time.Millisecond

var errTooLong = errors.New("fetched more bytes than were asked for")

// fetch is one request for a run of blocks. It receives straight into their
// buffers, and is a user of each until its blocks there have arrived.
type fetch struct {
	file   *File
	blocks span
	// off and n are the bytes of blocks.
	off, n int64
	// buffers has those of the segments from the one that holds published.
	buffers []*buffer
	// urgency is that of the announcement, for making it again after a failure.
	urgency urgency

	received int64
	// The blocks before published have been handed to readers.
	published int64
}

// startFetch requests blocks that no buffer has or expects. The caller holds Cache.mu.
func (f *File) startFetch(blocks span, now time.Time) {
	r := &fetch{file: f, blocks: blocks, published: blocks.first}
	r.off, r.n = f.layout.bytesOf(blocks)
	for segment, part := range blocks.bySegment() {
		b := f.cache.bufferOf(f, segment, now)
		b.pending |= part
		// No reader is known to come for what is only fetched to be kept.
		b.unread |= part &^ f.announced[later][segment]
		if part&f.announced[later][segment] != 0 {
			b.keep, r.urgency = true, later
		}
		f.announced[soon].remove(segment, part)
		f.announced[later].remove(segment, part)
		r.buffers = append(r.buffers, b)
	}
	f.cache.fetches++
	go func() { r.end(r.run()) }()
}

func (r *fetch) run() error {
	if r.n >= segmentBytes/2 {
		for _, b := range r.buffers {
			if b.arena != nil {
				b.arena.useHugePage(b.slot)
			}
		}
	}
	if err := r.file.fetchGuarded(r, r.off, r.n); err != nil {
		return err
	}
	return checkLength(r.received, r.n)
}

// fetchGuarded turns a panic into an error. Fetch may decode untrusted bytes, on
// a goroutine that has no request handler above it.
func (f *File) fetchGuarded(w io.Writer, off, n int64) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error while fetching: %v", cause)
		}
	}()
	return f.object.Fetch(f.ctx, w, off, n)
}

func checkLength(received, wanted int64) error {
	if received != wanted {
		return fmt.Errorf("fetched %d bytes of %d: %w", received, wanted, io.ErrUnexpectedEOF)
	}
	return nil
}

// room returns where the next bytes go. It is empty once all have come.
func (r *fetch) room() []byte {
	if r.received == r.n {
		return nil
	}
	room, _ := r.buffers[0].bytes(r.off+r.received, r.n-r.received)
	return room
}

func (r *fetch) Write(p []byte) (int, error) {
	if int64(len(p)) > r.n-r.received {
		return 0, errTooLong
	}
	for rest := p; len(rest) > 0; {
		n := copy(r.room(), rest)
		r.advance(n)
		rest = rest[n:]
	}
	return len(p), nil
}

// ReadFrom lets io.Copy read from the socket into the buffers, with no copy between.
func (r *fetch) ReadFrom(body io.Reader) (int64, error) {
	for before := r.received; ; {
		room := r.room()
		if len(room) == 0 {
			room = make([]byte, 1)
		}
		n, err := body.Read(room)
		if int64(n) > r.n-r.received {
			return r.received - before, errTooLong
		}
		r.advance(n)
		if errors.Is(err, io.EOF) {
			return r.received - before, nil
		} else if err != nil {
			return r.received - before, err
		}
	}
}

// advance publishes whole blocks. The last waits for end, so that a reply of the
// wrong length fails its reader.
func (r *fetch) advance(n int) {
	// The checksums cost a third as much while the bytes are in the processor's cache.
	from := (r.off + r.received) / blockBytes
	r.received += int64(n)
	for block := from; n > 0 && block < r.blocks.end; block++ {
		off, size := r.file.layout.bytesOf(span{block, block + 1})
		if off+size > r.off+r.received {
			break
		}
		data, _ := r.buffers[0].bytes(off, size)
		r.buffers[0].sums[block%segmentBlocks] = checksum(data)
	}
	if arrived := min(r.blocks.first+r.received/blockBytes, r.blocks.end-1); arrived > r.published {
		r.file.cache.mu.Lock()
		defer r.file.cache.mu.Unlock()
		r.publish(arrived, nil)
	}
}

// publish ends the wait for the blocks before end: they are filled, or have failed
// with err. The caller holds Cache.mu.
func (r *fetch) publish(end int64, err error) {
	f, now := r.file, time.Now()
	for segment, part := range (span{r.published, end}).bySegment() {
		b := r.buffers[0]
		b.pending &^= part
		if b.usedAt = now; err == nil {
			b.filled |= part
		} else {
			b.err, b.unread = err, b.unread&^part
		}
		b.wake()
		if end >= min((segment+1)*segmentBlocks, r.blocks.end) {
			f.writeBehind(b, r.blocks.in(segment)&b.filled)
			f.cache.release(b)
			r.buffers = r.buffers[1:]
		}
	}
	r.published = end
}

func (r *fetch) end(err error) {
	f, c := r.file, r.file.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	missing := span{r.published, r.blocks.end}
	r.publish(r.blocks.end, err)
	c.fetches--
	if err == nil {
		f.resume()
	} else {
		f.failure, f.failedAt = err, time.Now()
		f.announce(missing, r.urgency)
	}
	c.startFetching()
}

// recentFailure returns the error that new reads get at once. The caller holds Cache.mu.
func (f *File) recentFailure() error {
	if time.Since(f.failedAt) < failureMemory {
		return f.failure
	}
	return nil
}
