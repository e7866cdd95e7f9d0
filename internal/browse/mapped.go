package browse

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/fdconn"
	"ndfs/internal/objects"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// A client maps the files of a local source, and reads plainly stored tensors from
// them by itself. That saves two copies of each byte, and a call for each tensor.

// maxMapped leaves room in a message for the result.
const maxMapped = fdconn.MaxFiles - 1

// layout says where tensors lie in the files that come with it.
type layout struct {
	Files []fileVersion
	// Tensors is by position. Data.File indexes Files.
	Tensors map[int]placed
}

type fileVersion struct {
	Size    int64
	ModTime time.Time
}

type placed struct {
	Data    format.Span
	Strides []int64
}

// layOut is the daemon's side. The files belong to pins.
func layOut(ctx context.Context, s *tree.Selection, pins *extent.Pins) (l layout, files []*os.File, err error) {
	l.Tensors = make(map[int]placed)
	numbers := make(map[*os.File]int32)
	for position, t := range s.Tensors {
		span, strides, ok := t.View.Stored()
		if !ok || span.Length == 0 || t.View.Quantization() != nil { // a cast needs scales, which stay with the daemon
			continue
		}
		stored := s.Locate(span)
		if _, inflated := stored.Source.(*objects.Derived); inflated {
			continue // a pin would inflate it now
		}
		file, start, err := stored.Pin(ctx, pins)
		if err != nil {
			continue // a read of this tensor will meet the error again
		}
		if _, ok := numbers[file]; !ok {
			if len(files) == maxMapped {
				break
			}
			info, err := file.Stat()
			if err != nil {
				return l, nil, err
			}
			numbers[file] = int32(len(files))
			files, l.Files = append(files, file), append(l.Files, fileVersion{info.Size(), info.ModTime()})
		}
		l.Tensors[position] = placed{format.Span{File: numbers[file], Offset: start, Length: span.Length}, strides}
	}
	return l, files, s.Check() // so the sizes and times are those of this version
}

// mapped is the client's side. Its zero value has no tensors.
type mapped struct {
	tensors map[int]placed
	files   []extent.Extent
}

// mapFiles takes over the files. If that fails, the daemon serves all reads.
func mapFiles(c *connection, name string) (m mapped) {
	var l layout
	_, files, err := c.exchange(call{Op: opLayOut}, &l)
	for i, file := range files {
		if err != nil || i >= len(l.Files) {
			err = errors.Join(err, io.ErrUnexpectedEOF, file.Close())
			continue
		}
		var source extent.Source
		if source, err = objects.MapFile(file, remote.Info{Path: name, Size: l.Files[i].Size, ModTime: l.Files[i].ModTime}); err == nil {
			m.files = append(m.files, extent.Extent{Source: source, Length: l.Files[i].Size})
		}
	}
	if err == nil {
		m.tensors = l.Tensors
	}
	return m
}

func (m mapped) locate(span format.Span) extent.Extent {
	return m.files[span.File].Slice(span.Offset, span.Length)
}

func (m mapped) close() {
	for _, file := range m.files {
		_ = file.Source.(io.Closer).Close() // read-only
	}
}
