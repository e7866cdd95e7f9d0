package catalog

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"ndfs/format"
	"ndfs/internal/archive"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/internal/formats"
	"ndfs/internal/memo"
	"ndfs/internal/objects"
	"ndfs/internal/view"
)

const (
	// nestedEdge covers what usually comes before a lone tensor in its container, and also
	// what comes after it.
	nestedEdge = 2 << 10
	// maxNestedOverhead bounds what a compressed container holds beside its tensor.
	maxNestedOverhead = 16 << 20
)

// nestedTensor is the extent.Source of a member that has format.Member.Nested. It
// parses the member when its bytes are first needed.
type nestedTensor struct {
	reader *Reader
	member archive.Member
	found  atomic.Pointer[extent.Extent]
}

// inner is the index of the container within a member.
type inner struct {
	*format.Container
	// size is that of the decoded container.
	size   int64
	starts []archive.Start
	byName map[string]*format.Tensor
}

func (t *nestedTensor) Lend(ctx context.Context, loan *extent.Loan, off, n int64) error {
	if t.found.Load() == nil && !t.reader.index.catalog.Local() {
		t.WillNeed(off, n) // so that the headers and the data take one round trip
	}
	elements, err := t.elements(ctx)
	if err != nil {
		return err
	}
	return elements.Lend(ctx, loan, off, n)
}

// Pin refuses a compressed member, since a command pins all the tensors before it reads one.
func (t *nestedTensor) Pin(ctx context.Context, pins *extent.Pins, off, n int64) (*os.File, int64, error) {
	if t.member.Codec != format.Stored {
		return nil, 0, extent.ErrNotShareable
	}
	elements, err := t.elements(ctx)
	if err != nil {
		return nil, 0, err
	}
	return elements.Slice(off, n).Pin(ctx, pins)
}

// WillNeed must not wait, so before the container is parsed it guesses the range.
func (t *nestedTensor) WillNeed(off, n int64) {
	switch found, stored := t.found.Load(), t.stored(); {
	case found != nil:
		found.WillNeed(off, n)
	case t.member.Nested.Shared:
		if !t.reader.index.catalog.Local() {
			go t.announceOnceFound(off, n)
		}
	case t.member.Codec != format.Stored:
		stored.WillNeed(0, n+2*nestedEdge)
	default:
		stored.WillNeed(off, n+2*nestedEdge)
		stored.WillNeed(0, nestedEdge)
		stored.WillNeed(max(stored.Length-nestedEdge, 0), nestedEdge)
	}
}

func (t *nestedTensor) announceOnceFound(off, n int64) {
	_ = t.apart(func(own *nestedTensor) error { // a read will meet the error again
		elements, err := own.elements(own.reader.index.catalog.Context())
		elements.WillNeed(off, n)
		return err
	})
}

// apart is for work that may outlast t's reader. It passes the same tensor, with a
// reader of its own.
func (t *nestedTensor) apart(work func(own *nestedTensor) error) error {
	own := &nestedTensor{reader: t.reader.index.Open(), member: t.member}
	defer own.reader.Close()
	own.member.Archive = own.reader.Locate(format.Span{File: t.member.File, Length: t.member.Archive.Length})
	return work(own)
}

func (t *nestedTensor) stored() extent.Extent {
	if file := t.member.Archive; t.member.Nested.Shared {
		return file.Slice(t.member.Offset, file.Length-t.member.Offset)
	}
	return t.member.Stored()
}

// decoded returns the container, which has size bytes.
func (t *nestedTensor) decoded(size int64) extent.Extent {
	if t.member.Codec == format.Stored {
		return t.stored()
	}
	whole := *t.member.Member
	whole.Size = size
	t.reader.mu.Lock()
	defer t.reader.mu.Unlock()
	return t.reader.inflate(whole)
}

// index parses the container once for all its readers.
func (t *nestedTensor) index(ctx context.Context) (*inner, error) {
	ix := t.reader.index
	key := fmt.Sprintf("%snested %d+%d", objects.Key(ix.Files[t.member.File]), t.member.Offset, t.stored().Length)
	return memo.Get(ctx, ix.catalog.results, key, func(ctx context.Context) (in *inner, bytes int64, err error) {
		err = t.apart(func(own *nestedTensor) (err error) {
			in, err = own.parse(ctx)
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		return in, bytesOf(in.Container), nil
	})
}

func (t *nestedTensor) parse(ctx context.Context) (in *inner, err error) {
	in = &inner{size: t.stored().Length, byName: make(map[string]*format.Tensor)}
	if t.member.Codec != format.Stored {
		if in.size, err = t.member.Inflater().Measure(ctx, t.member.Size+maxNestedOverhead); err != nil {
			return nil, err
		}
	}
	file := struct{ io.ReaderAt }{t.decoded(in.size).Reader(ctx)} // WillNeed has announced all that is needed
	in.Container, err = inRoom(ctx, t.reader.index.catalog, parseRoom, t.reader.index.Files[t.member.File].Path, func(m *meter) (*format.Container, error) {
		return formats.Parse("", m.reader(file), in.size, formats.Options{})
	})
	if err != nil {
		return nil, t.named(err)
	}
	if slices.ContainsFunc(in.Members, func(m format.Member) bool { return m.Codec != format.Stored }) {
		return nil, t.named(fmt.Errorf("its archive has compressed members: %w", format.ErrUnsupported))
	}
	in.starts = make([]archive.Start, len(in.Members))
	for i := range in.Tensors {
		in.byName[in.Tensors[i].Name] = &in.Tensors[i]
	}
	return in, nil
}

func (t *nestedTensor) named(err error) error {
	return errkind.WithFileName(t.subject(), err)
}

func (t *nestedTensor) subject() string {
	return fmt.Sprintf("%s: the chunk of %q at offset %d", t.member.URL, t.member.Name, t.member.Offset)
}

func (t *nestedTensor) innerMember(in *inner, position int32, container extent.Extent) archive.Member {
	return archive.Member{Member: &in.Members[position], URL: t.subject(), Archive: container, Start: &in.starts[position]}
}

// elements returns the tensor in C order. Unless it is stored with strides, that is a
// range of the container.
func (t *nestedTensor) elements(ctx context.Context) (extent.Extent, error) {
	if found := t.found.Load(); found != nil {
		return *found, nil
	}
	in, err := t.index(ctx)
	if err != nil {
		return extent.Extent{}, err
	}
	tensor, err := t.pick(in)
	if err != nil {
		return extent.Extent{}, t.named(err)
	}
	container := t.decoded(in.size)
	elements, err := view.Of(tensor).Open(view.Raw, func(span format.Span) extent.Extent {
		if span.Member == 0 {
			return container.Slice(span.Offset, span.Length)
		}
		return t.innerMember(in, span.Member-1, container).Stored().Slice(span.Offset, span.Length)
	})
	if err == nil {
		t.found.Store(&elements)
	}
	return elements, err
}

// pick returns the tensor, if it is the one that the outer index describes. A save that
// failed while it overwrote another leaves the old index with new data.
func (t *nestedTensor) pick(in *inner) (*format.Tensor, error) {
	want, found := t.member.Nested, in.byName[t.member.Name]
	if !want.Shared && len(in.Tensors) == 1 {
		found = &in.Tensors[0]
	}
	what := "no such tensor"
	if found != nil {
		if found.DType == want.DType && slices.Equal(found.Shape, want.Shape) {
			return found, nil
		}
		what = fmt.Sprint(found.DType, " of shape ", found.Shape)
	}
	return nil, fmt.Errorf("expected %s of shape %v, found %s; the files come from different saves: %w", want.DType, want.Shape, what, format.ErrCorrupt)
}

// verify checks that the container holds the tensor, and checks its own members.
func (t *nestedTensor) verify(ctx context.Context) error {
	t.WillNeed(0, nestedEdge)
	in, err := t.index(ctx)
	if err != nil {
		return err
	}
	if _, err := t.pick(in); err != nil {
		return t.named(err)
	}
	return t.apart(func(own *nestedTensor) error { // so that no inflated chunk stays open
		container := own.decoded(in.size)
		for i := range in.Members {
			if err := own.innerMember(in, int32(i), container).Verify(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
