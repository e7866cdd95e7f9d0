package tree

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"

	"ndfs/format"
	"ndfs/internal/catalog"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
	"ndfs/remote"
)

// Dataset is one version of a RecordIO file, open for reading by position. One goroutine
// uses it, and must call Close.
type Dataset struct {
	// Version changes when the file or its .idx does.
	Version string
	Len     int
	// File describes the RecordIO file.
	File remote.Info

	records *records
	reader  *catalog.Reader
	content extent.Extent
	batches *catalog.Batches
}

// OpenDataset returns the records of a container, of a file, or of a folder's only container.
func OpenDataset(ctx context.Context, node Node) (*Dataset, error) {
	node, err := CheckpointOf(ctx, node)
	if err != nil {
		return nil, err
	}
	container, ok := AsContainer(node).(*Container)
	if !ok {
		return nil, errkind.Invalidf("the path leads into a container: name the RecordIO file itself")
	}
	current, err := container.contents(ctx)
	if err != nil {
		return nil, err
	}
	all, ok := current.(*records)
	if !ok {
		return nil, errkind.Mark(fmt.Errorf("%s holds tensors, not records", container.URL()), format.ErrUnsupported)
	}
	d := &Dataset{Version: all.index.Version, Len: all.index.Keys.Len(), File: all.index.Files[0], records: all, reader: all.index.Open()}
	d.content = d.reader.Locate(format.Span{Length: d.File.Size})
	d.batches = all.index.Batches(d.content)
	if err := d.reader.Check(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the file.
func (d *Dataset) Close() { d.reader.Close() }

// LocalFile returns the RecordIO file itself, from pins, or nil if it has to be read
// through Read.
func (d *Dataset) LocalFile(ctx context.Context, pins *extent.Pins) *os.File {
	if !d.records.container.tree.catalog.Local() {
		return nil // a pin would fetch it all
	}
	file, _, _ := d.content.Pin(ctx, pins) // Read meets any error again
	return file
}

// Keys returns the file keys.npy.
func (d *Dataset) Keys() extent.Extent {
	file := d.records.keysFile(ID{})
	return extent.Join(extent.Bytes(file.header), file.body(d.reader.Locate))
}

// Offsets returns where each record starts, as 64-bit numbers in this machine's byte order.
func (d *Dataset) Offsets() extent.Extent {
	table := make([]byte, 0, 8*d.Len)
	for position := range d.Len {
		table = binary.NativeEndian.AppendUint64(table, uint64(d.records.index.Keys.Offset(position)))
	}
	return extent.Bytes(table)
}

// Read passes records to use, side by side, each with its place in positions. It starts on
// no more of them once more returns false.
func (d *Dataset) Read(ctx context.Context, positions []int, more func() bool, use func(i int, payload extent.Extent) error) error {
	for _, position := range positions {
		if position < 0 || position >= d.Len {
			return errkind.Invalidf("there is no record %d among %d", position, d.Len)
		}
	}
	return d.batches.Read(ctx, positions, more, use)
}
