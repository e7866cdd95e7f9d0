package ndfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"ndfs/internal/export"
	"ndfs/internal/resolve"
	"ndfs/internal/stores"
	"ndfs/remote/retry"
)

// SaveOptions configure [Client.Save].
type SaveOptions struct {
	// Replace allows the destination to exist. Otherwise that gives fs.ErrExist.
	Replace bool
	// Metadata is a JSON object, such as an [Info.Metadata], or empty. Only
	// safetensors has room for it, and stores each value as a string.
	Metadata json.RawMessage
	// Unnamed saves the tensors as a list, without their names. That also happens
	// if none of them has a stored name or a new one.
	Unnamed bool
	// Start, if set, is called with the size of the file before its first byte is written.
	Start func(totalBytes int64)
	// Progress, if set, is called with the length of each further piece that is written.
	Progress func(bytes int64)
}

// Save writes tensors as one container, or writes nothing. dest is a local path or a
// URL, and its ending picks the format: .safetensors, .params, .npz, .npy or .mshadow.
//
// Whatever the format cannot hold is refused before anything is written. The bytes
// go from their sources to dest in pieces, so the tensors need not fit in memory.
// dest may be the file that they come from.
func (c *Client) Save(ctx context.Context, dest string, tensors []*Tensor, opts SaveOptions) error {
	at, ending, err := resolve.Destination(dest)
	if err != nil {
		return err
	}
	contents, sources, err := contentsOf(tensors)
	if err != nil {
		return err
	}
	contents.Metadata = opts.Metadata
	parts := []export.Contents{contents}
	for _, source := range sources {
		if source.stream != nil {
			// This adds no tensors, but tells the format to keep their order.
			inOrder := source.stream.Contents
			inOrder.Tensors, inOrder.Metadata = nil, nil
			parts = append(parts, inOrder)
		}
	}
	if contents, err = export.Merge(parts...); err != nil {
		return err
	}
	if opts.Unnamed {
		contents = export.List(contents)
	}
	file, err := export.Plan(ending, contents)
	if err != nil {
		return err
	}
	return c.publish(ctx, at, file, sources, opts)
}

// publish writes the file, and commits it only if no source has changed meanwhile.
func (c *Client) publish(ctx context.Context, dest stores.Location, file export.File, sources []*Checkpoint, opts SaveOptions) (err error) {
	store, err := dest.Open(ctx, c.resolver.Options())
	if err != nil {
		return err
	}
	store = retry.Wrap(store, retry.Options{Timeout: c.resolver.Options().Timeout})
	defer store.Close()
	w, err := store.Create(ctx, dest.Path, file.Size, opts.Replace)
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = fmt.Errorf("%s was not saved: %w", dest, context.Cause(ctx))
		}
		err = errors.Join(err, w.Abort()) // which does nothing after a commit
	}()
	orIgnore(opts.Start)(file.Size)
	if err := file.CopyTo(ctx, progressWriter{w, orIgnore(opts.Progress)}); err != nil {
		return err
	}
	for _, source := range sources {
		if err := source.opened.Check(); err != nil {
			return err
		}
	}
	if err := w.Commit(); err != nil {
		return err
	}
	c.resolver.Forget(dest)
	return nil
}

type progressWriter struct {
	io.Writer
	progress func(bytes int64)
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.progress(int64(n))
	return n, err
}
