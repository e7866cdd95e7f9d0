package formats

import (
	"cmp"
	"fmt"
	"io"
	"path"

	"ndfs/format"
	"ndfs/format/mxnet"
	"ndfs/format/torch"
	"ndfs/internal/errkind"
)

// Parse is Open for a file that has no folder around it, so its result has no Files.
func Parse(name string, file io.ReaderAt, size int64, opts Options) (*format.Container, error) {
	container, err := Open(name, file, size, opts)
	if err == nil && container.Files != nil {
		return nil, fmt.Errorf("its tensors lie in %s, which must be a file beside it; copy both out first: %w", container.Files[1], format.ErrUnsupported)
	}
	return container, err
}

// Open indexes a file, which its parser gets unchanged. name is its URL. An error wraps
// one of package format's or else the file's own, and leaves the name to the caller. A
// result that has Files is complete only after the Join of its SetOf.
func Open(name string, reader io.ReaderAt, size int64, opts Options) (*format.Container, error) {
	raw, err := opts.rawParser(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, format.ErrUnsupported)
	}
	head := make([]byte, min(size, HeadBytes))
	if n, err := reader.ReadAt(head, 0); n < len(head) {
		return nil, err
	}
	if isPartOfDCP(name, head) {
		return nil, refusePartOfDCP(name)
	}
	container, err := parseAny(head, format.File{Name: path.Base(name), ReaderAt: reader, Size: size}, raw, opts)
	if errkind.IsFormatError(err) {
		err = cmp.Or(foreign(name, reader, head, size), err)
	}
	return container, err
}

// parseAny tries each format that the file may have. raw may be nil.
func parseAny(head []byte, file format.File, raw parser, opts Options) (*format.Container, error) {
	found, _ := identify(head, file.Size)
	switch {
	case found.tar && opts.withinTar:
		found.parse = alone(torch.Parse)
	case found.tar:
		found.parse = parseTar
	case found.parse == nil:
		return parseUnsigned(head, file, raw)
	}
	container, err := found.parse(file)
	if raw != nil && errkind.IsFormatError(err) {
		// The sizes that start a raw tensor can spell a signature too.
		if container, rawErr := raw(file.ReaderAt, file.Size); !errkind.IsFormatError(rawErr) {
			return container, rawErr
		}
	}
	return container, err
}

// parseUnsigned tries the formats that have no signature. raw may be nil.
func parseUnsigned(head []byte, file format.File, raw parser) (*format.Container, error) {
	var rawErr error
	if raw != nil {
		var container *format.Container
		if container, rawErr = raw(file.ReaderAt, file.Size); !errkind.IsFormatError(rawErr) {
			return container, rawErr
		}
	}
	if container, err := parseLoneLegacy(file.ReaderAt, file.Size); !errkind.IsFormatError(err) {
		return container, err
	}
	if err := accident(head, file.Size); err != nil {
		return nil, err
	}
	for _, r := range table {
		if r.unsigned && endsInAny(file.Name, r.fileEndings) {
			return r.parse(file)
		}
	}
	return nil, cmp.Or(rawErr, unknown(head, file.Size))
}

// parseLoneLegacy refuses a none array, which is just four zero bytes.
func parseLoneLegacy(file io.ReaderAt, size int64) (*format.Container, error) {
	container, err := mxnet.Parse(file, size)
	if err == nil && len(container.Tensors) == 0 {
		return nil, format.ErrCorrupt
	}
	return container, err
}
