package browse

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/view"
	"ndfs/internal/wire"
)

// Remote is a Node of a daemon's tree. The daemon must have this Revision.
type Remote struct {
	Daemon wire.Client
	// Path starts at the root of the tree.
	Path string
	// Name is the path as the user wrote it, for messages.
	Name string
}

func (r Remote) callFor(op string) call {
	return call{Op: op, Path: []byte(r.Path), Name: []byte(r.Name)}
}

// start connects, and makes the first call. The caller closes the connection.
func (r Remote) start(ctx context.Context, op string, result any) (*connection, error) {
	c, err := connect(ctx, r.Daemon)
	if err != nil {
		return nil, err
	}
	if _, err := c.callOrHangUp(ctx, r.callFor(op), result); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// Stat implements Node.
func (r Remote) Stat(ctx context.Context) (Entry, error) {
	var sent sentEntry
	c, err := r.start(ctx, opStat, &sent)
	if err != nil {
		return Entry{}, err
	}
	c.close()
	return sent.entry(), nil
}

// List implements Node.
func (r Remote) List(ctx context.Context) (entries []Entry, err error) {
	var sent []sentEntry
	c, err := r.start(ctx, opList, &sent)
	if err != nil {
		return nil, err
	}
	c.close()
	for _, one := range sent {
		entries = append(entries, one.entry())
	}
	return entries, nil
}

// OpenFile implements Node.
func (r Remote) OpenFile(ctx context.Context) (File, error) {
	var result opened
	c, err := r.start(ctx, opOpenFile, &result)
	if err != nil {
		return File{}, err
	}
	return File{c.bytesOf(item{}, result.Size, result.Local), c.close, result.Losses}, nil
}

// Open implements Node.
func (r Remote) Open(ctx context.Context) (Checkpoint, error) {
	k := &remoteCheckpoint{name: r.Name}
	var err error
	if k.connection, err = r.start(ctx, opOpen, &k.opened); err != nil {
		return nil, err
	}
	if index := &k.opened.Summary.Index; k.opened.HoldsRecords && index.Records == nil {
		index.Records = new(0)
	}
	return k, nil
}

// remoteCheckpoint is a Checkpoint that a daemon holds open.
type remoteCheckpoint struct {
	connection *connection
	opened     opened
	name       string
	// mapping sets mapped at the first view, since most checkpoints are only listed.
	mapping sync.Once
	mapped  mapped
}

func (k *remoteCheckpoint) Summary() *Summary { return &k.opened.Summary }

func (k *remoteCheckpoint) Close() {
	k.connection.close()
	k.mapping.Do(func() {})
	k.mapped.close()
}

// Check has nothing to do, since each read checks the source.
func (k *remoteCheckpoint) Check() error { return nil }

func (k *remoteCheckpoint) Verify(ctx context.Context, progress func(n int64)) error {
	return k.connection.runJob(ctx, opVerify, progress)
}

// View applies the operations here. Unless the tensor is mapped, that is only to
// learn the type and shape. The daemon then applies them to the bytes, because a
// column or a transpose touches a little of many pages.
func (k *remoteCheckpoint) View(position int, ops []string) (view.View, view.Locator, error) {
	described := k.opened.Summary.Index.Tensors[position]
	if described.Quantization != nil && len(ops) > 0 {
		return k.viewInDaemon(item{position, strings.Join(ops, "@")})
	}
	whole, err := denseTensor(described.Name, array{described.DType, described.Shape})
	if err == nil {
		whole.Sparse, err = sparseOf(described.Name, k.opened.Sparse[position])
	}
	if err != nil {
		return view.View{}, nil, err
	}
	if k.opened.Local {
		k.mapping.Do(func() { k.mapped = mapFiles(k.connection, k.name) })
		if place, ok := k.mapped.tensors[position]; ok {
			whole.Data, whole.Strides = place.Data, place.Strides
			v, err := apply(view.Of(&whole), ops)
			return v, k.mapped.locate, err
		}
	}
	v, err := apply(view.Of(&whole), ops)
	if err != nil {
		return view.View{}, nil, err
	}
	if len(ops) > 0 {
		v = view.Of(&format.Tensor{Name: whole.Name, DType: v.DType(), Shape: v.Shape(), Data: format.Span{Length: v.Bytes()}})
	}
	return v, func(span format.Span) extent.Extent {
		wanted := item{position, strings.Join(ops, "@")}
		if span.Member > 0 {
			wanted.Ops = sparseParts[span.Member-1]
		}
		return k.connection.bytesOf(wanted, span.Offset+span.Length, k.opened.Local).Slice(span.Offset, span.Length)
	}, nil
}

// viewInDaemon is View for a quantized tensor. What its operations give depends on
// scales that only the daemon has.
func (k *remoteCheckpoint) viewInDaemon(wanted item) (view.View, view.Locator, error) {
	var result array
	if _, err := k.connection.call(call{Op: opView, Item: wanted}, &result); err != nil {
		return view.View{}, nil, err
	}
	tensor, err := denseTensor(k.opened.Summary.Index.Tensors[wanted.Position].Name, result)
	return view.Of(&tensor), func(span format.Span) extent.Extent {
		return k.connection.bytesOf(wanted, span.Offset+span.Length, k.opened.Local).Slice(span.Offset, span.Length)
	}, err
}

// denseTensor describes elements as the daemon sends them: little-endian, in C order.
func denseTensor(name string, a array) (format.Tensor, error) {
	dtype, ok := format.DTypeNamed(a.DType)
	if !ok {
		return format.Tensor{}, fmt.Errorf("tensor %q: this program is older than the daemon, and does not know the type %s: %w", name, a.DType, format.ErrUnsupported)
	}
	size, err := format.ByteSize(dtype, a.Shape)
	return format.Tensor{Name: name, DType: dtype, Shape: a.Shape, Data: format.Span{Length: size}}, err
}

// sparseOf keeps a sparse tensor sparse, so that its statistics cost only what is
// stored. The span of each part has the part's number, from 1, as its Member.
func sparseOf(name string, sent sparseTensor) (*format.Sparse, error) {
	parts := sent.Parts
	if len(parts) == 0 {
		return nil, nil
	}
	sparse := &format.Sparse{Layout: sent.Layout}
	if len(parts) == len(sparseParts) {
		sparse.Indptr = new(format.Tensor)
	}
	for i, part := range []*format.Tensor{&sparse.Values, &sparse.Indices, sparse.Indptr}[:len(parts)] {
		var err error
		if *part, err = denseTensor(name, parts[i]); err != nil {
			return nil, err
		}
		part.Data.Member = int32(i + 1)
	}
	return sparse, nil
}

// remoteBatch is files that a daemon prefetches.
type remoteBatch struct {
	*connection
	files int
	bytes int64
}

func (r Remote) addTo(ctx context.Context, p *Prefetcher) error {
	b, err := batchFor(p, "daemon "+string(r.Daemon), func() (*remoteBatch, error) {
		c, err := connect(ctx, r.Daemon)
		return &remoteBatch{connection: c}, err
	})
	if err != nil {
		return err
	}
	a, err := b.callOrHangUp(ctx, r.callFor(opAdd), nil)
	b.files, b.bytes = max(b.files, a.Files), max(b.bytes, a.Bytes) // a lost answer has zeros
	return err
}

func (b *remoteBatch) size() (int, int64) { return b.files, b.bytes }

func (b *remoteBatch) run(ctx context.Context, progress func(n int64)) error {
	return b.runJob(ctx, opPrefetch, progress)
}
