// Package formats picks a file's parser by its content, and says what the file is
// when no parser takes it.
//
// A name matters only for raw mshadow tensors, which have nothing else to go by.
package formats

import (
	"errors"
	"fmt"
	"io"

	"ndfs/format"
	"ndfs/format/gguf"
	"ndfs/format/idx"
	"ndfs/format/mxnet"
	"ndfs/format/npy"
	"ndfs/format/npz"
	"ndfs/format/recordio"
	"ndfs/format/safetensors"
	"ndfs/format/torch"
)

// HeadBytes is how much of a file's start decides its format.
const HeadBytes = 512

type parser func(file io.ReaderAt, size int64) (*format.Container, error)

// formats is tried in order. A safetensors file starts with a length, which can
// spell the signature of an MXNet list, of gzip or of IDX, so it comes first.
var table = []struct {
	match func(head []byte) bool
	parse parser
}{
	{safetensors.Match, safetensors.Parse},
	{mxnet.Match, mxnet.Parse},
	{gguf.Match, gguf.Parse},
	{npy.Match, npy.Parse},
	{npz.Match, npz.Parse},
	{torch.Match, parseTorchOrNpz},
	{idx.Match, idx.Parse},
}

// IsRecordIO reports whether a file holds records, which Parse does not index.
func IsRecordIO(head []byte) bool { return recordio.Match(head) && !safetensors.Match(head) }

// Parse indexes a file, which its parser gets unchanged. An error wraps one of
// package format's or else the file's own, and leaves the name to the caller.
func Parse(name string, file io.ReaderAt, size int64, opts Options) (*format.Container, error) {
	raw, err := opts.rawParser(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, format.ErrUnsupported)
	}
	head := make([]byte, min(size, HeadBytes))
	if n, err := file.ReadAt(head, 0); n < len(head) {
		return nil, err
	}
	parse := bySignature(head)
	if parse == nil {
		return parseUnsigned(head, file, size, raw)
	}
	container, err := parse(file, size)
	if raw != nil && isRefusal(err) {
		// The sizes that start a raw tensor can spell a signature too.
		if container, rawErr := raw(file, size); !isRefusal(rawErr) {
			return container, rawErr
		}
	}
	return container, err
}

func bySignature(head []byte) parser {
	for _, f := range table {
		if f.match(head) {
			return f.parse
		}
	}
	return nil
}

// parseUnsigned tries the formats that have no signature. raw may be nil.
func parseUnsigned(head []byte, file io.ReaderAt, size int64, raw parser) (*format.Container, error) {
	var rawErr error
	if raw != nil {
		var container *format.Container
		if container, rawErr = raw(file, size); !isRefusal(rawErr) {
			return container, rawErr
		}
	}
	if container, err := parseLoneLegacy(file, size); !isRefusal(err) {
		return container, err
	}
	if err := accident(head, size); err != nil {
		return nil, err
	}
	if rawErr != nil {
		return nil, rawErr
	}
	return nil, unknown(head, size)
}

// parseLoneLegacy refuses a none array, which is just four zero bytes.
func parseLoneLegacy(file io.ReaderAt, size int64) (*format.Container, error) {
	container, err := mxnet.Parse(file, size)
	if err == nil && len(container.Tensors) == 0 {
		return nil, format.ErrCorrupt
	}
	return container, err
}

func parseTorchOrNpz(file io.ReaderAt, size int64) (*format.Container, error) {
	container, err := torch.Parse(file, size)
	if errors.Is(err, torch.ErrNoPickle) {
		return npz.Parse(file, size)
	}
	return container, err
}

// isRefusal tells a verdict on a file from a failure to read it.
func isRefusal(err error) bool {
	return errors.Is(err, format.ErrCorrupt) || errors.Is(err, format.ErrUnsupported) || errors.Is(err, format.ErrLimit)
}
