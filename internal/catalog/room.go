package catalog

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"

	"ndfs/format"
	"ndfs/internal/memo"
)

// A parse takes memory in proportion to the header that it reads, but how much that is
// shows only on the way. So a parse starts freely, and needs a turn once it has read
// enough to enter a larger class. If none is free, it is abandoned, and starts again
// when it has one. It holds nothing while it waits.

// room has the size classes in rising order. It is shared by all catalogs.
type room []sizeClass

type sizeClass struct {
	maxBytes int64
	// turns has a token for each parse in the class. It is nil for the first.
	turns chan struct{}
}

func newRoom() room {
	return room{{2 << 20, nil}, {16 << 20, make(chan struct{}, 4)}, {math.MaxInt64, make(chan struct{}, 1)}}
}

// A join waits for the parses of its shards, so it must not take their turns.
var parseRoom, joinRoom = newRoom(), newRoom()

var errNoTurn = errors.New("other large headers are being parsed")

// meter counts the bytes of one attempt at a parse. It is safe for concurrent use.
type meter struct {
	room    room
	results *memo.Table

	mu    sync.Mutex
	bytes int64
	// held is the class whose turn it has. It wants a larger one if it was refused.
	held, wanted int
	// releaseHeap is set in the largest class.
	releaseHeap func()
}

// inRoom runs parse, perhaps several times. name is a path, for errors. It keeps its turn
// until the result is stored, so that the next parse can make room beside that.
func inRoom[V any](ctx context.Context, c *Catalog, r room, name string, parse func(*meter) (V, error)) (value V, err error) {
	m := &meter{room: r, results: c.results}
	defer func() { memo.AfterStore(ctx, m.leave) }()
	for {
		if value, err = parse(m); m.wanted == m.held {
			return value, err
		}
		m.leave()
		class := m.wanted
		m, value = &meter{room: r, results: c.results}, *new(V)
		if err := c.AwaitTurn(ctx, r[class].turns, name); err != nil {
			return value, err
		}
		m.enter(class)
	}
}

// WillHold counts n more bytes. Once it has failed, the attempt counts for nothing.
// A parser calls it for bytes that it does not read as they are, such as inflated ones.
func (m *meter) WillHold(n int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wanted > m.held {
		return errNoTurn
	}
	m.bytes += n
	m.wanted = max(m.held, slices.IndexFunc(m.room, func(class sizeClass) bool { return m.bytes <= class.maxBytes }))
	if m.wanted == m.held {
		return nil
	}
	select {
	case m.room[m.wanted].turns <- struct{}{}:
		m.leave()
		m.enter(m.wanted)
		return nil
	default:
		return errNoTurn
	}
}

// enter is called with a turn in a class.
func (m *meter) enter(class int) {
	if m.held, m.wanted = class, class; class == len(m.room)-1 {
		m.results.Shrink()
		m.releaseHeap = limitHeap()
	}
}

func (m *meter) leave() {
	if m.releaseHeap != nil {
		m.releaseHeap()
	}
	if m.held > 0 {
		<-m.room[m.held].turns
	}
}

// reader counts what is read of a file. It has WillNeed only if the file has.
func (m *meter) reader(file io.ReaderAt) io.ReaderAt {
	if slow, ok := file.(format.Prefetcher); ok {
		return struct {
			meteredFile
			format.Prefetcher
		}{meteredFile{m, file}, slow}
	}
	return meteredFile{m, file}
}

type meteredFile struct {
	*meter
	file io.ReaderAt
}

func (f meteredFile) ReadAt(p []byte, off int64) (int, error) {
	if err := f.WillHold(int64(len(p))); err != nil {
		return 0, err
	}
	return f.file.ReadAt(p, off)
}
