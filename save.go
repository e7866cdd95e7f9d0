package ndfs

import (
	"context"
	"encoding/json"
	"path"

	"ndfs/internal/errkind"
	"ndfs/internal/export"
	"ndfs/internal/resolve"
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
	// MaxShardBytes, if set, splits a .safetensors file as transformers does: into shards
	// that hold at most so many bytes of elements, or one tensor, and an index, which is
	// written last. If one shard is enough, the file is not split. Either way, an earlier
	// checkpoint of that name, whole or in shards, needs Replace and is removed.
	MaxShardBytes int64
	// Start, if set, is called with the size of all files before their first byte is written.
	Start func(totalBytes int64)
	// Progress, if set, is called with the length of each further piece that is written.
	Progress func(bytes int64)
	// Warn, if set, is called with a line to show to the user if Metadata has the nesting of a
	// nested save from Python, and that cannot be kept.
	Warn func(line string)
}

// Save writes tensors as one container, or writes nothing. dest is a local path or a
// URL, and its ending picks the format: .safetensors, .params, .npz, .npy or .mshadow.
//
// Whatever the format cannot hold is refused before anything is written. The bytes
// go from their sources to dest in pieces, so the tensors need not fit in memory.
// dest may be the file that they come from.
func (c *Client) Save(ctx context.Context, dest string, tensors []*Tensor, opts SaveOptions) error {
	at, err := resolve.Destination(dest)
	if err != nil {
		return err
	}
	if opts.MaxShardBytes < 0 || opts.MaxShardBytes > 0 && at.Ending != "safetensors" {
		return errkind.Invalidf("%s: shards need a size above 0, and a DEST that ends in .safetensors", at.Location)
	}
	parts, err := plan(path.Base(at.Path), at.Ending, tensors, opts)
	if err != nil {
		return err
	}
	store, err := c.resolver.OpenStore(ctx, at)
	if err != nil {
		return err
	}
	defer store.Close()
	p := publisher{client: c, store: store, dest: at.Location, sources: sourcesOf(tensors), opts: opts}
	return p.publish(ctx, parts)
}

// plan lays out the files of a save, and finds every reason to refuse its tensors.
func plan(name, ending string, tensors []*Tensor, opts SaveOptions) ([]export.Part, error) {
	contents, sources, err := contentsOf(tensors)
	if err != nil {
		return nil, err
	}
	contents.Metadata = opts.Metadata
	inputs := []export.Contents{contents}
	for _, source := range sources {
		if source.stream != nil {
			// This adds no tensors, but tells the format to keep their order.
			inOrder := source.stream.Contents
			inOrder.Tensors, inOrder.Metadata = nil, nil
			inputs = append(inputs, inOrder)
		}
	}
	if contents, err = export.Merge(inputs...); err != nil {
		return nil, err
	}
	if opts.Unnamed {
		contents = export.List(contents)
	}
	contents, dropped, err := export.FitNesting(ending, contents)
	if err != nil {
		return nil, err
	}
	parts := []export.Part{{Name: name}}
	if opts.MaxShardBytes > 0 {
		parts, err = export.PlanShards(name, contents, opts.MaxShardBytes)
	} else {
		parts[0].File, err = export.Plan(ending, contents)
	}
	if err == nil && dropped != "" && opts.Warn != nil {
		opts.Warn("leaving out the nesting of a nested save, with its values that are not tensors: " + dropped)
	}
	return parts, err
}
