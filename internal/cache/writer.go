package cache

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
)

// batchBytes is small enough to stay in the processor's cache between the
// socket, the checksum and the write.
const batchBytes = 256 << 10

var batches = sync.Pool{New: func() any { return new([batchBytes]byte) }}

var errTooLong = errors.New("fetched more bytes than were asked for")

// blockWriter stores a flight's bytes, and publishes them a batch at a time or,
// with atEnd, only when all have come.
type blockWriter struct {
	entry  *entry
	flight *flight
	atEnd  bool

	batch            *[batchBytes]byte
	filled           int
	received, wanted int64
	// Blocks from published on are written, and have these checksums.
	published   int64
	unpublished sums
}

func newBlockWriter(e *entry, fl *flight, atEnd bool) *blockWriter {
	_, wanted := e.bytesOf(fl.blocks)
	return &blockWriter{
		entry: e, flight: fl, atEnd: atEnd, wanted: wanted,
		batch: batches.Get().(*[batchBytes]byte), published: fl.blocks.first,
	}
}

func (w *blockWriter) recycle() { batches.Put(w.batch) }

func (w *blockWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(w.batch[w.filled:], rest)
		if err := w.advance(n); err != nil {
			return len(p) - len(rest), err
		}
		rest = rest[n:]
	}
	return len(p), nil
}

// ReadFrom spares io.Copy its own buffer, and the copy out of it.
func (w *blockWriter) ReadFrom(r io.Reader) (total int64, err error) {
	for {
		n, readErr := r.Read(w.batch[w.filled:])
		total += int64(n)
		if err := w.advance(n); err != nil {
			return total, err
		}
		if errors.Is(readErr, io.EOF) {
			return total, nil
		} else if readErr != nil {
			return total, readErr
		}
	}
}

func (w *blockWriter) advance(n int) error {
	w.filled += n
	if w.received += int64(n); w.received > w.wanted {
		return errTooLong
	}
	if w.filled < batchBytes {
		return nil
	}
	if err := w.store(); err != nil || w.atEnd {
		return err
	}
	return w.publish()
}

func (w *blockWriter) store() error {
	data := w.batch[:w.filled]
	w.filled = 0
	for block := range slices.Chunk(data, blockBytes) {
		w.unpublished = binary.LittleEndian.AppendUint32(w.unpublished, checksum(block))
	}
	w.entry.storing.Lock()
	defer w.entry.storing.Unlock()
	return w.entry.write(data, w.flight.blocks.first*blockBytes+w.received-int64(len(data)))
}

func (w *blockWriter) publish() error {
	if err := w.entry.publish(w.published, w.unpublished); err != nil {
		return err
	}
	w.published += int64(len(w.unpublished)) / sumBytes
	w.unpublished = w.unpublished[:0]
	w.flight.update(w.published, nil)
	return nil
}

func (w *blockWriter) finish() error {
	if err := w.store(); err != nil {
		return err
	}
	return w.publish()
}
