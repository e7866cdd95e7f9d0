package browse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/tree"
	"ndfs/internal/view"
	"ndfs/internal/wire"
)

// maxOpenItems bounds the views that one connection keeps ready to read.
const maxOpenItems = 1024

// ServeOptions configure Serve.
type ServeOptions struct {
	Tree  *tree.Tree
	Cache Cache
	// Report is told of each call, for the log and the metrics.
	Report func(ctx context.Context, op, path string, took time.Duration, err error)
}

// session is the daemon's side of one connection. It trusts nothing that the client
// sends, since that may be another user's program.
type session struct {
	ServeOptions
	conn *fdconn.Conn

	// changing allows one call at a time that is not a read. It guards prefetcher
	// and job, and is taken before open.mu.
	changing   sync.Mutex
	prefetcher Prefetcher
	job        *job
	open       atomic.Pointer[openState]
}

// openState is the file or checkpoint that a connection has opened.
type openState struct {
	path       string
	file       File
	checkpoint Checkpoint // nil for a file
	buffer     *os.File

	mu    sync.Mutex
	items map[item]extent.Extent
}

// Serve answers the calls of a Remote until the connection ends. It returns when
// all work has stopped, and everything is closed.
func Serve(ctx context.Context, conn *fdconn.Conn, opts ServeOptions) {
	s := &session{ServeOptions: opts, conn: conn}
	ctx, cancel := context.WithCancel(ctx)
	var calls errgroup.Group
	// A correct client never reaches this limit, so a hang-up is always seen at once.
	calls.SetLimit(2 * slots)
	for {
		message, err := conn.Receive()
		message.Close()
		var c call
		if err != nil || message.Decode(&c) != nil {
			break
		}
		if c.Op == opWillNeed {
			_ = errkind.CatchPanic(func() error { return s.willNeed(c) }) // a read will meet the error again
			continue
		}
		calls.Go(func() error { return s.reply(ctx, message.Call, c) })
	}
	cancel()
	conn.Close()
	_ = calls.Wait() // only a reply can fail, when the client has gone
	s.stopJob()
	s.prefetcher.Close()
	if open := s.open.Load(); open != nil {
		open.close()
	}
}

func (s *session) reply(ctx context.Context, number uint32, c call) error {
	var (
		a     answer
		files []*os.File
		pins  extent.Pins
	)
	defer pins.Close()
	start := time.Now()
	err := errkind.CatchPanic(func() error {
		result, more, err := s.perform(ctx, c, &a, &pins)
		if err != nil || result == nil {
			return err
		}
		file, err := writeResult(result)
		if err == nil {
			files = append([]*os.File{file}, more...)
		}
		return err
	})
	if len(files) > 0 {
		defer files[0].Close()
	}
	path := string(c.Path)
	if open := s.open.Load(); open != nil {
		path = open.path
	}
	if !errors.Is(err, errUnknownCall) { // its name must not become the label of a metric
		s.Report(ctx, c.Op, path, time.Since(start), err)
	}
	a.Failure = wire.FailureOf(err)
	return s.conn.Send(number, a, files...)
}

var errUnknownCall = errors.New("unknown call")

// perform fills in the answer. If the call has a result, it returns that and the
// files that go with it, which belong to the session or to pins.
func (s *session) perform(ctx context.Context, c call, a *answer, pins *extent.Pins) (result any, files []*os.File, err error) {
	switch c.Op {
	case opRead:
		return nil, nil, s.read(ctx, c)
	case opView:
		v, _, err := s.open.Load().view(c.Item)
		if err != nil {
			return nil, nil, errkind.Invalidf("%w", err)
		}
		return array{v.DType().String(), v.Shape()}, nil, nil
	case opLayOut:
		checkpoint, err := s.openCheckpoint()
		if err != nil || s.Cache.Stats != nil { // a pin on a remote source would fetch it
			return layout{}, nil, err
		}
		return layOut(ctx, checkpoint.(*directCheckpoint).selection, pins)
	}
	if result, err = s.change(ctx, c, a); err == nil && (c.Op == opOpen || c.Op == opOpenFile) {
		files = []*os.File{s.open.Load().buffer}
	}
	return result, files, err
}

func (s *session) openCheckpoint() (Checkpoint, error) {
	if open := s.open.Load(); open != nil && open.checkpoint != nil {
		return open.checkpoint, nil
	}
	return nil, errors.New("no checkpoint is open")
}

// change performs the calls that run one at a time.
func (s *session) change(ctx context.Context, c call, a *answer) (result any, err error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	node := Direct{Tree: s.Tree, Path: string(c.Path), Name: string(c.Name), Cache: s.Cache}
	switch c.Op {
	case opStat:
		entry, err := node.Stat(ctx)
		return sendEntry(entry), err
	case opList:
		entries, err := node.List(ctx)
		sent := make([]sentEntry, len(entries))
		for i, entry := range entries {
			sent[i] = sendEntry(entry)
		}
		return sent, err
	case opOpenFile, opOpen:
		return s.openNode(ctx, node, c.Op)
	case opAdd:
		s.stopJob() // which may be using the prefetcher
		err := s.prefetcher.Add(ctx, node)
		a.Files, a.Bytes = s.prefetcher.Size()
		return nil, err
	case opPrefetch:
		return nil, s.awaitJob(ctx, s.prefetcher.Run, a)
	case opVerify:
		checkpoint, err := s.openCheckpoint()
		if err != nil {
			return nil, err
		}
		return nil, s.awaitJob(ctx, checkpoint.Verify, a)
	case opStop:
		s.stopJob()
		return nil, nil
	}
	return nil, fmt.Errorf("%w %q", errUnknownCall, c.Op)
}

func (s *session) openNode(ctx context.Context, node Direct, op string) (result opened, err error) {
	if s.open.Load() != nil {
		return result, errors.New("a connection can open only one path")
	}
	open := &openState{path: node.Path, items: make(map[item]extent.Extent)}
	if open.buffer, err = newMemfd(); err != nil {
		return result, err
	}
	if op == opOpenFile {
		open.file, err = node.OpenFile(ctx)
		result.Size, result.Losses = open.file.Length, open.file.Losses
	} else if open.checkpoint, err = node.Open(ctx); err == nil {
		result = describe(open.checkpoint.(*directCheckpoint))
	}
	if err != nil {
		return result, errors.Join(err, open.buffer.Close())
	}
	s.open.Store(open)
	result.Local = s.Cache.Stats == nil
	return result, nil
}

func describe(c *directCheckpoint) opened {
	result := opened{Summary: c.summary, HoldsRecords: c.summary.Index.Records != nil, Sparse: make(map[int]sparseTensor)}
	for position, t := range c.selection.Tensors {
		if t.Sparse == nil {
			continue
		}
		sparse := sparseTensor{Layout: t.Sparse.Layout}
		for _, op := range sparseParts {
			if part, err := t.View.Apply(op); err == nil {
				sparse.Parts = append(sparse.Parts, array{part.DType().String(), part.Shape()})
			}
		}
		result.Sparse[position] = sparse
	}
	return result
}

func (o *openState) close() {
	if o.checkpoint != nil {
		o.checkpoint.Close()
	} else {
		o.file.Close()
	}
	_ = o.buffer.Close()
}

func (o *openState) view(wanted item) (view.View, view.Locator, error) {
	switch {
	case o == nil || o.checkpoint == nil:
		return view.View{}, nil, errors.New("no checkpoint is open")
	case wanted.Position < 0 || wanted.Position >= len(o.checkpoint.Summary().Index.Tensors):
		return view.View{}, nil, fmt.Errorf("no tensor has the position %d", wanted.Position)
	case wanted.Ops == "":
		return o.checkpoint.View(wanted.Position, nil)
	}
	return o.checkpoint.View(wanted.Position, strings.Split(wanted.Ops, "@"))
}

// bytesOf keeps the extents that it makes, since a sparse one learns as it is read.
func (o *openState) bytesOf(wanted item) (extent.Extent, error) {
	switch {
	case o == nil:
		return extent.Extent{}, errors.New("nothing is open")
	case o.checkpoint == nil:
		return o.file.Extent, nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if elements, ok := o.items[wanted]; ok {
		return elements, nil
	}
	v, locate, err := o.view(wanted)
	if err != nil {
		return extent.Extent{}, err
	}
	elements, err := v.Open(view.Raw, locate)
	if err == nil {
		if len(o.items) >= maxOpenItems {
			clear(o.items)
		}
		o.items[wanted] = elements
	}
	return elements, err
}

func (s *session) willNeed(c call) error {
	data, err := s.open.Load().bytesOf(c.Item)
	data.WillNeed(c.Offset, c.Length)
	return err
}

// read writes to the buffer and never maps it, so a client that truncates it can
// harm only itself. Visit checks the range, and that the source did not change.
func (s *session) read(ctx context.Context, c call) error {
	open := s.open.Load()
	data, err := open.bytesOf(c.Item)
	if err != nil {
		return err
	}
	if c.Slot < 0 || c.Slot >= slots || c.Length > slotBytes {
		return fmt.Errorf("%d bytes do not fit in slot %d", c.Length, c.Slot)
	}
	slot := io.NewOffsetWriter(open.buffer, int64(c.Slot)*slotBytes)
	return data.Visit(ctx, c.Offset, c.Length, func(piece []byte) error {
		_, err := slot.Write(piece)
		return err
	})
}
