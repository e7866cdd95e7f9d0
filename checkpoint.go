package ndfs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"ndfs/format"
	"ndfs/internal/browse"
	"ndfs/internal/export"
	"ndfs/internal/tree"
)

// Checkpoint is one version of a container, or one tensor of it. It is safe for
// concurrent use.
type Checkpoint struct {
	opened    browse.Checkpoint
	tensors   []*Tensor
	positions func() map[string]int
	// sources are the checkpoints that must stay open for this one to be read. That
	// is only itself, except for the hidden checkpoint of a Concat or a Mean.
	sources []*Checkpoint
	// stream is set for a checkpoint from ReadStream.
	stream *export.Stream
	closed atomic.Bool
}

// Info describes a [Checkpoint].
type Info struct {
	// Format is a name such as "safetensors" or "mxnet".
	Format string
	// Version is opaque text that changes whenever the bytes of the path may have.
	Version string
	// Whole is false if the path names one tensor of a container.
	Whole bool
	// Named is false if the container stores no names. Its tensors are then called
	// "0", "1" and so on, or "data" if the format holds only one.
	Named bool
	// Metadata is a JSON object, or empty.
	Metadata json.RawMessage
	// Skipped lists the entries that ndfs cannot give as tensors, with the reasons.
	Skipped []format.Skipped
	// Warnings lists what a reader might not expect, such as tensors that are no part
	// of a module's state, or a shard set whose index is out of date.
	Warnings []format.Warning
	// HoldsRecords is true for a file of Records records, which has no tensors.
	// [Client.OpenFile] reads one of them.
	HoldsRecords bool
	Records      int
	// Files are the stored files of a whole container: one, or the shards of a set.
	Files []StoredFile
	// Checksums counts those that [Checkpoint.Verify] checks.
	Checksums int
}

// StoredFile is a file in a store.
type StoredFile struct {
	// URL is the file's place in its store, even if it was reached through a mount.
	URL  string
	Size int64
}

// Open reads the index of a container, or finds one tensor or view in it. A folder stands
// for its model.safetensors, pytorch_model.bin or dcp, or else its only container. ctx
// bounds only this call. The caller closes the checkpoint.
func (c *Client) Open(ctx context.Context, path string) (*Checkpoint, error) {
	opened, err := use(ctx, c, path, browse.Node.Open)
	if err != nil {
		return nil, err
	}
	return newCheckpoint(opened), nil
}

// ReadStream reads the header of a safetensors file from a stream, such as a pipe.
// The tensors can be read only once, and in their order. [Client.Save] does so if it
// is given all or some of them in that order, and then checks that the stream ends there.
func ReadStream(r io.Reader) (*Checkpoint, error) {
	stream, err := export.ReadStream(r)
	if err != nil {
		return nil, err
	}
	k := newCheckpoint(browse.FromContents("safetensors", stream.Contents, stream.CheckEnd))
	k.stream = stream
	return k, nil
}

func newCheckpoint(opened browse.Checkpoint) *Checkpoint {
	index := opened.Summary().Index
	k := &Checkpoint{opened: opened, tensors: make([]*Tensor, len(index.Tensors))}
	k.sources = []*Checkpoint{k}
	for position, t := range index.Tensors {
		dtype, _ := format.DTypeNamed(t.DType) // reading reports a type that only a newer daemon knows
		info := TensorInfo{
			Name: t.Name, DType: dtype, Shape: t.Shape, Bytes: t.Bytes, SameAs: t.SameAs, Sparse: t.Sparse,
			Quantization: (*Quantization)(t.Quantization), Placement: t.Placement,
		}
		k.tensors[position] = &Tensor{info: info, named: index.Named, elements: &elements{checkpoint: k, position: position}}
	}
	k.positions = sync.OnceValue(func() map[string]int {
		positions := make(map[string]int, len(k.tensors))
		for position, t := range k.tensors {
			positions[t.info.Name] = position
		}
		return positions
	})
	return k
}

// Info describes the checkpoint.
func (k *Checkpoint) Info() Info {
	s := k.opened.Summary()
	info := Info{
		Format: s.Index.Format, Version: s.Version, Whole: s.Whole, Named: s.Index.Named,
		Metadata: slices.Clone(s.Metadata), Skipped: slices.Clone(s.Index.Skipped), Warnings: slices.Clone(s.Index.Warnings),
		Checksums: s.Checksums,
	}
	if s.Index.Records != nil {
		info.HoldsRecords, info.Records = true, *s.Index.Records
	}
	for _, file := range s.Files {
		info.Files = append(info.Files, StoredFile(file))
	}
	return info
}

// IndexJSON returns the text of the checkpoint's .ndfs/index.json.
func (k *Checkpoint) IndexJSON() ([]byte, error) { return k.opened.Summary().Index.JSON() }

// CheckSkipped says whether the tensors may stand for the whole checkpoint, as when it
// is loaded or converted. If a tensor was skipped, it returns an error that wraps
// format.ErrUnsupported when strict is set, and always when no tensor is left. A
// checkpoint that has warnings and no tensors is refused too.
func (k *Checkpoint) CheckSkipped(strict bool) error {
	index := &k.opened.Summary().Index
	return tree.CheckSkipped(index.Skipped, index.Warnings, len(k.tensors), strict)
}

// Losses returns lines to show to a user who loads or saves the tensors: one for each
// skipped entry and each kind of warning, such as a DTensor that is only one rank's shard,
// and one if any tensor gives quantized integers.
func (k *Checkpoint) Losses() []string { return k.opened.Summary().Index.Losses() }

// Tensors returns the tensors in their stored order. It reads nothing. They may not be
// all that the file holds: see [Checkpoint.CheckSkipped] and [Checkpoint.Losses].
func (k *Checkpoint) Tensors() []*Tensor { return slices.Clone(k.tensors) }

// Tensor finds a tensor by its stored name. If several have that name, it returns
// the last, as loaders do.
func (k *Checkpoint) Tensor(name string) (*Tensor, error) {
	if position, ok := k.positions()[name]; ok {
		return k.tensors[position], nil
	}
	for _, skipped := range k.opened.Summary().Index.Skipped {
		if skipped.Name == name {
			return nil, fmt.Errorf("tensor %q: %s: %w", name, skipped.Reason, format.ErrUnsupported)
		}
	}
	return nil, fmt.Errorf("tensor %q: %w", name, fs.ErrNotExist)
}

// Verify reads every byte, and checks every checksum and every index of a sparse
// tensor. It calls progress, which may be nil, with the length of each further piece.
// For a container the pieces add up to the sizes of [Info.Files].
func (k *Checkpoint) Verify(ctx context.Context, progress func(bytes int64)) error {
	if err := k.checkOpen(); err != nil {
		return err
	}
	return k.opened.Verify(ctx, orIgnore(progress))
}

// Close releases the checkpoint's files. Its tensors, and all tensors made from them,
// can no longer be read. A second call does nothing.
func (k *Checkpoint) Close() error {
	if !k.closed.Swap(true) {
		k.opened.Close()
	}
	return nil
}

func (k *Checkpoint) checkOpen() error {
	for _, source := range k.sources {
		if source.closed.Load() {
			return fmt.Errorf("checkpoint: %w", fs.ErrClosed)
		}
	}
	return nil
}
